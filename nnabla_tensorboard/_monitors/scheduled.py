"""What the monitors of arrays share: MonitorImage's schedule, and taking over from an earlier run."""

from __future__ import annotations

import contextlib
import re
from typing import Any

import numpy as np

from .._writer.base import to_step
from .directory import MonitorDirectory

NOTHING_TO_DO = contextlib.nullcontext()


class ScheduledMonitor:
    """Due at index 0 and at the last index of each interval."""

    _TAG_ENDINGS = ""  # A regex for what follows the monitor's name in its tags.
    _begun = False

    def __init__(self, name: str, monitor: Any, interval: int) -> None:
        if not isinstance(name, str):
            raise TypeError(f"Got name={name!r}; expected a str")
        if not (isinstance(interval, (int, float, np.number)) and interval > 0):
            raise ValueError(f"{name!r}: got interval={interval!r}; expected 1 or more")
        self.name = name
        self.interval = interval
        self._log = MonitorDirectory.of(monitor)

    def _tag(self) -> str:
        """What the monitor's tags begin with."""
        return self.name

    def _is_due(self, index: int) -> bool:
        return index == 0 or (index + 1) % self.interval == 0

    def _take_over(self, index: int) -> None:
        """Call it after the first `add`, whose own events already replace those of their tags."""
        self._begun = True
        owns = re.compile(re.escape(self._tag()) + self._TAG_ENDINGS, re.DOTALL).fullmatch
        self._log.run.retract(owns, to_step(self.name, index))

    def _add_detail(self, tag: str, value: float, index: int) -> None:
        """A per-layer scalar, which a SlackReport leaves out unless asked."""
        run = self._log.run
        run.announce(tag, run.write_scalar(tag, value, to_step(tag, index), None), value, detail=True)

    def _warn(self, topic: str, message: str) -> None:
        self._log.run.notices.warn_once((self.name, topic), f"{self.name!r}: {message}")
