"""Where an iteration's time goes."""

from __future__ import annotations

from time import perf_counter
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
        self._last: tuple[int, float, follower.Seconds] | None = None

    def lap(self, round_: int) -> Times | None:
        """Since the last lap. Call it at the same point of each round."""
        now, totals = perf_counter(), follower.seconds_so_far()
        last, self._last = self._last, (round_, now, totals)
        if last is None or last[0] >= round_:
            return None
        then, start, before = last
        outside = max(now - start - (totals.followed - before.followed), 0)
        seconds = totals.forward - before.forward, totals.backward - before.backward, totals.update - before.update
        return Times(*(each / (round_ - then) for each in (*seconds, outside)))
