"""Where this process began to count. A script may count iterations for some tags, and epochs for others."""

from __future__ import annotations

import math
import time

_MAX_FOLLOWED = 100  # A script has few ways to count, and its first tags show them all.


class Count:
    """The steps that a tag, or a monitor, has gone through in this attempt."""

    __slots__ = ("began", "first", "last", "previous", "start")

    def __init__(self, start: int, first: int) -> None:
        self.start = start  # Where its count began, which for a tag that begins late is before its first step.
        self.first = self.previous = self.last = first
        self.began = time.time()

    def is_near(self, step: int) -> bool:
        return abs(step - self.last) <= self.last - self.previous


class MonitorCount(Count):
    """A monitor is given every index, and notes only the last, so that a step that is not due costs next to nothing."""

    __slots__ = ()

    def is_near(self, step: int) -> bool:
        return abs(step - self.last) <= (self.last > self.first)


class Counts:
    def __init__(self) -> None:
        self._followed: dict[object, Count] = {}
        self._lowest_start = math.inf

    def follow(self, key: object, count: Count) -> None:
        if key in self._followed or len(self._followed) < _MAX_FOLLOWED:
            self._followed[key] = count
            self._lowest_start = min(self._lowest_start, count.start)

    def start_of(self, step: int, since: float = 0.0) -> int | None:
        """The start of the count that stands at about `step` now, among those begun after the time `since`."""
        near = []
        for count in self._followed.values():
            if count.is_near(step) and count.start <= step and count.began > since:
                near.append((abs(step - count.last), count.start))
                if near[-1] == (0, self._lowest_start):  # None can be nearer, which a run's many tags soon find.
                    break
        return min(near)[1] if near else None
