"""Not built yet."""

from typing import Any


class MonitorSystem:
    def __init__(self, name: str, monitor: Any, every: float = 10.0) -> None: ...

    def add(self, index: int) -> None: ...
