"""Where an iteration's time goes."""

from __future__ import annotations

from typing import NamedTuple

from .._nnabla import follower


class Times(NamedTuple):
    """Mean seconds per round, without the time that watching took."""

    forward: float
    backward: float
    update: float
    outside: float


class Stopwatch:
    def __init__(self) -> None:
        self._last: tuple[int, tuple[float, ...]] | None = None

    def lap(self, round_: int) -> Times | None:
        """Since the last lap. Call it at the same point of each round."""
        totals = follower.seconds_so_far()
        last, self._last = self._last, (round_, totals)
        if last is None or last[0] >= round_:
            return None
        then, before = last
        return Times._make([max(now - earlier, 0) / (round_ - then) for now, earlier in zip(totals, before)])
