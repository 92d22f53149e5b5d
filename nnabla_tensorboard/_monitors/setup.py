"""Not built yet."""

from typing import Any

from .directory import MonitorDirectory


def record_setup(directory: MonitorDirectory, config: Any = None) -> None: ...
