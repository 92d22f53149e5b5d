"""Turns our own count of rounds into the script's iterations.

A round is one update by each solver that takes part. A script may begin at 100, count from 1, or update a critic five
times per iteration, and it says so only through the indices that it logs. The first series whose index is seen to
count iterations, and not epochs, becomes the clock. Between its indices, and without one, the rounds are counted.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Mapping

# An index counts iterations if some solver updates at most this often for each. Otherwise it counts epochs.
MAX_UPDATES_PER_ITERATION = 2


@dataclasses.dataclass
class _Mark:
    """An index, and how far training had come when it was logged."""

    index: int
    round: int  # The last that had begun. -1 is before the first update.
    updates: Mapping[Any, int]  # By solver.


@dataclasses.dataclass
class _Series:
    first: _Mark
    last: _Mark  # The last index that followed an update.
    latest: int  # The last index of all.
    leads: bool  # It logs an iteration's index before that iteration's update.
    counts_iterations: bool = True  # Until it is seen not to.


class StepClock:
    """`step_of` is a guess until the clock is `settled`."""

    def __init__(self) -> None:
        self.settled = False
        self.rate = 1.0  # Steps per round.
        self._anchor = (0, 0)  # A step, and its last round.
        self._series: dict[str, _Series] = {}
        self._clock: _Series | None = None
        self._stride = math.inf  # The rounds between the clock's last two indices.

    @property
    def follows_script(self) -> bool:
        return self._clock is not None

    def has_labelled(self, round_: int) -> bool:
        return self._clock is not None and self._anchor[1] == round_

    def step_of(self, round_: int) -> int:
        step, last_round = self._anchor
        ahead = (round_ - last_round) * self.rate
        step += round(ahead) if self.rate >= 1 else math.ceil(ahead - 1e-9)
        if self._clock and self._clock.latest > self._clock.last.index and round_ > last_round:
            step = max(step, self._clock.latest + (not self._clock.leads))  # The script has skipped updates.
        return max(step, 0)

    def hear(self, tag: str, index: int, round_: int, updates: Mapping[Any, int]) -> None:
        """The script has logged `index` under `tag`."""
        mark, series = _Mark(index, round_, updates), self._series.get(tag)
        if series is None:
            self._series[tag] = _Series(mark, mark, index, leads=round_ < 0)
        elif index < series.latest:  # It counts within an epoch, or within a stage.
            self._dismiss(series)
        elif series.counts_iterations:
            series.latest = index
            if round_ == series.last.round:
                if round_ < 0 and index > series.last.index:  # It is logged often before the first update.
                    series.leads = False
            elif index == series.last.index:
                if series.last.round < 0:  # It is logged on both sides of the first update.
                    series.first, series.last, series.leads = mark, mark, False
                elif series is self._clock and not series.leads:  # It is logged after each of a step's updates.
                    self._anchor = index, round_
            elif series.last.round < 0 and not series.leads:
                series.first = series.last = mark
            else:
                self._advance(series, mark)

    def guess(self, earlier_updates: int) -> None:
        """Settle without a clock. `earlier_updates` is the count that the solver had loaded from a checkpoint."""
        self.settled = True
        self._anchor = earlier_updates, 0
        # The first to be logged after an update says the most.
        series = min(self._series.values(), key=lambda each: (each.first.round < 0, each.first.round), default=None)
        if series is None:
            return
        first, last, rounds = series.first, series.last, max(series.first.round + 1, 1)
        iterations = min(first.updates.values(), default=1)
        if series.counts_iterations and first.index >= iterations - 1:
            self._anchor, self.rate = (first.index - series.leads, first.round), iterations / rounds
        elif not earlier_updates and first.index > 1:  # An epoch's number, which tells of a resume.
            per_epoch = (last.round - first.round) // (last.index - first.index) if last.index > first.index else rounds
            self._anchor = first.index * per_epoch, 0

    @property
    def has_only_epochs(self) -> bool:
        """Whether each series so far has shown that it does not count iterations."""
        return bool(self._series) and not any(series.counts_iterations for series in self._series.values())

    def _advance(self, series: _Series, mark: _Mark) -> None:
        last, series.last = series.last, mark
        step, stride = mark.index - series.leads, mark.round - last.round
        if series is not self._clock:
            made = [count - last.updates.get(solver, 0) for solver, count in mark.updates.items()]
            if min(filter(None, made), default=0) > MAX_UPDATES_PER_ITERATION * (mark.index - last.index):
                return self._dismiss(series)
            silent = mark.round - self._anchor[1] > 2 * self._stride
            if not (stride < self._stride or silent) or (self.settled and step < self.step_of(last.round)):
                return None
        self._clock, self._stride, self._anchor, self.settled = series, stride, (step, mark.round), True
        self.rate = (mark.index - series.first.index) / (mark.round - series.first.round)
        return None

    def _dismiss(self, series: _Series) -> None:
        series.counts_iterations = False
        if series is self._clock:
            self._clock, self._stride = None, math.inf


class RoundSchedule:
    """Due at first, and then in the first round that reaches the last step of each interval."""

    def __init__(self, clock: StepClock, interval: int, last_round: int | None = None) -> None:
        self._clock, self._interval = clock, interval
        self._last_round = last_round
        self._last_step: int | None = None

    def is_due(self, round_: int) -> bool:
        if self._last_round is None:
            return True
        last = self._clock.step_of(self._last_round) if self._last_step is None else self._last_step
        if self._clock.settled:  # Later, counting back to that round would be only an estimate.
            self._last_step = last
        return (self._clock.step_of(round_) + 1) // self._interval > (last + 1) // self._interval

    def done(self, round_: int) -> None:
        self._last_round, self._last_step = round_, None
