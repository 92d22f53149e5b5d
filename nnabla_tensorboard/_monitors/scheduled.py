"""What our own monitors of arrays and layers share."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from .._writer.base import to_step
from .directory import MonitorDirectory
from .schedule import MonitorSchedule

NOTHING_TO_DO = contextlib.nullcontext()


class ScheduledMonitor:
    """Due at index 0 and at the last index of each interval."""

    _TAG_ENDINGS = ""  # A regex for what follows the monitor's name in its tags.

    def __init__(self, name: str, monitor: Any, interval: int) -> None:
        if not isinstance(name, str):
            raise TypeError(f"Got name={name!r}; expected a str")
        if not (isinstance(interval, (int, float, np.number)) and interval > 0):
            raise ValueError(f"{name!r}: got interval={interval!r}; expected 1 or more")
        self.name = name
        self._directory = MonitorDirectory.of(monitor)
        self._output = self._directory.output
        self._owner = self._output.own(name, self._TAG_ENDINGS)
        self._schedule = MonitorSchedule(interval, self._owner)
        # Whether an index is due. Call it first in each `add`: the first index says where this run begins.
        self._reach = self._schedule.reach

    @property
    def interval(self) -> float:
        return self._schedule.interval

    @interval.setter
    def interval(self, interval: float) -> None:
        self._schedule.interval = interval

    def _add_detail(self, tag: str, value: float, index: int) -> None:
        """A per-layer scalar, which a SlackReport leaves out unless asked."""
        self._output.write_scalar(tag, value, to_step(tag, index), detail=True)

    def _warn(self, topic: str, message: str) -> None:
        self._output.notices.warn_once((self.name, topic), f"{self.name!r}: {message}")
