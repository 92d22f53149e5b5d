"""Holds what is to be logged until its step is known.

A resumed script makes its first update before it logs its first index, and a point at step 0 would replace the whole
earlier run. So nothing is written until the script's indices have been heard, or have been waited for long enough.
"""

from __future__ import annotations

import itertools
import sys
import time
from typing import Any, Callable

from .._monitors.directory import MonitorDirectory
from .._monitors.monitor import Monitor
from .._monitors.setup import record_setup
from .._monitors.system import MonitorSystem
from .._watchers.origin import Origin
from .._writer.base import default_logdir
from .measurement import Measurement
from .report import Report
from .selection import Selection
from .steps import StepClock

# How long to wait for the script's indices. In a new directory a wrong guess replaces nothing.
_ROUNDS_IF_NEW, _SECONDS_IF_NEW, _SECONDS_IF_USED = 20, 10.0, 600.0
_MAX_HELD, _MAX_HELD_WITH_PICTURES = 500, 20


class Logbook:
    def __init__(self, monitor: Any, interval: int, selection: Selection, system: bool) -> None:
        self.clock = StepClock()
        self.report: Report | None = None  # There is one once the steps are known.
        self.on_start: Callable[[MonitorDirectory, int], object] = lambda directory, step: None
        self.earlier_updates = 0
        self.several_solvers = False
        self._directory = None if monitor is None else MonitorDirectory.of(monitor)
        self._interval, self._selection, self._with_system = interval, selection, system
        self._system: MonitorSystem | None = None
        self._held: list[Measurement] = []
        self._waiting: list[tuple[int, Callable[[int], None]]] = []
        self._since: float | None = None

    @property
    def directory(self) -> MonitorDirectory | None:
        return self.report.directory if self.report else self._directory or MonitorDirectory.first

    @property
    def is_idle(self) -> bool:
        """Whether it has begun, and has nothing to write."""
        return self.report is not None and not (self._held or self._waiting)

    def hold(self, measurement: Measurement) -> None:
        self._held.append(measurement)
        if len(self._held) > _MAX_HELD_WITH_PICTURES:
            for layer in measurement.layers:
                if layer.output:
                    layer.output.crop = None

    def when_known(self, round_: int, action: Callable[[int], None]) -> None:
        """Call `action` with that round's step, now or as soon as it is known."""
        self._waiting.append((round_, action))
        self._run_waiting()

    def write_non_finite(self, origin: Origin, told: bool, step: int) -> None:
        (self.report or self._start()).write_non_finite(step, origin, told)

    def advance(self, round_: int, labelled: bool) -> None:
        """Write what is ready. `labelled` says that the script has had its turn to log the index of `round_`."""
        if self.is_idle or (round_ < 0 and not self._waiting):
            return
        if not self.clock.settled and (self.clock.has_only_epochs or self._waited_enough(round_)):
            self.clock.guess(self.earlier_updates)
        if self.clock.settled:
            step = self.clock.step_of(round_)
            complete = not self.several_solvers and (labelled or not self.clock.follows_script)
            self._write(step + complete)

    def sample_system(self, round_: int) -> None:
        if self._system and self.clock.settled:
            self._system.add(self.clock.step_of(round_))

    def finish(self) -> None:
        """Write all, at the best steps that there are."""
        if self._held or self._waiting:
            if not self.clock.settled:
                self.clock.guess(self.earlier_updates)
            self._write(sys.maxsize)

    def _write(self, before_step: int) -> None:
        report = self.report or self._start()
        self._run_waiting()
        if not self._held:
            return
        step_of = self.clock.step_of
        ready = [each for each in self._held if step_of(each.round) < before_step]
        del self._held[: len(ready)]
        for step, measurements in itertools.groupby(ready, lambda each: step_of(each.round)):
            report.write(step, list(measurements), self.several_solvers, 1 / self.clock.rate)

    def _run_waiting(self) -> None:
        while self.report and self._waiting:
            round_, action = self._waiting.pop(0)
            action(self.clock.step_of(round_))

    def _start(self) -> Report:
        directory = self.directory or MonitorDirectory.of(Monitor(default_logdir("")))
        if self._directory is None:
            print(f"watch is logging to {directory.path}", file=sys.stderr)
        first_step = self.clock.step_of(0)
        self.report = Report(directory, first_step, self._selection)
        record_setup(directory)
        if self._with_system:
            self._system = MonitorSystem("system", directory)
            self._system.add(first_step)
        self.on_start(directory, first_step)
        return self.report

    def _waited_enough(self, round_: int) -> bool:
        self._since = self._since or time.monotonic()
        seconds = time.monotonic() - self._since
        if self.directory and self.directory.output.continues:
            return seconds > _SECONDS_IF_USED or len(self._held) >= _MAX_HELD
        return round_ > 1 and (seconds > _SECONDS_IF_NEW or round_ > max(_ROUNDS_IF_NEW, 2 * self._interval))
