"""Follows one training: decides what to measure, and when, and tells the diagnosis."""

from __future__ import annotations

import functools
import threading
from typing import Any, Callable

import nnabla as nn
from nnabla.solver import Solver

from .._nnabla import follower
from .._nnabla.observer import ADJUSTMENTS, CHECKS, UPDATE, Observer, Pass, guarded
from .._nnabla.search import instances_of
from .._nnabla.solvers import earlier_updates
from .._support.notices import logger
from .._watchers.origin import Origin
from .alarm import Alarm, plain_loss
from .diagnosis import Diagnosis
from .logbook import Logbook
from .measurement import UpdateProbe
from .names import Names
from .networks import Networks
from .passes import Passes
from .routine import Routine
from .selection import Selection
from .solvers import Track, Tracks
from .steps import RoundSchedule
from .stopwatch import Stopwatch

_FIRST_STEP_ROUNDS = 8  # A GAN's second network may show up this late in the first iteration.


class Training(Observer):
    """Each solver is measured at its first update from a due step on, so one that updates rarely is not missed."""

    times_passes = True
    shortcut: Routine | None = None

    def __init__(
        self, logbook: Logbook, interval: int, tracks: Tracks, names: Names, selection: Selection, activations: bool
    ) -> None:
        self.interval = interval
        self.diagnosis: Diagnosis | None = None
        self.failed = False
        self.logbook, self.tracks = logbook, tracks
        self._names, self._selection, self._activations = names, selection, activations
        self.networks = Networks(names)
        self._passes = Passes(self.networks)
        self._alarm = Alarm(self._on_non_finite)
        self._measuring_layers = self._diagnosing_pass = self._thread_trains = False
        self._probes: dict[Solver, UpdateProbe] = {}  # Of the updates that are due, and have begun.
        self._periods = RoundSchedule(logbook.clock, interval)
        self._stopwatch = Stopwatch()
        self._routine_root: nn.Variable | None = None  # That of the last backward pass, if a Routine could repeat it.
        logbook.on_start = functools.partial(self.diagnose, Diagnosis.on_start)

    @property
    def round(self) -> int:
        """That of the next update, counted from 0 in this process."""
        return self.tracks.upcoming_round

    def step_of(self, round_: int) -> int:
        """The script's iteration. Before `on_start` it is a guess."""
        return self.logbook.clock.step_of(round_)

    def when_known(self, round_: int, action: Callable[[int], None]) -> None:
        """Call `action` with that round's step: now, or just after `on_start`."""
        self.logbook.when_known(round_, action)

    def parameters(self) -> dict[str, nn.Variable]:
        """All that have a name so far."""
        return self._names.table()

    def solvers(self) -> list[Solver]:
        """All of the process, whether they have updated or not. It searches the process, so call it rarely."""
        return instances_of(Solver)

    def is_due(self, track: Track) -> bool:
        return track.schedule is not None and track.schedule.is_due(self.tracks.next_round(track))

    def diagnose(self, method: Callable[..., Any], *arguments: Any) -> bool:
        """Call a method of the Diagnosis, if there is one that works. Returns whether it answered True."""
        diagnosis = self.diagnosis
        return bool(diagnosis and not diagnosis.failed and guarded(diagnosis, method, diagnosis, *arguments))

    def release(self) -> None:
        """Let go of the script's graphs and solvers."""
        self.networks.keep_only(frozenset())
        self.shortcut = self._routine_root = None
        self._passes, self._probes, self.tracks.all = Passes(self.networks), {}, []

    def hears(self, thread: int, run: Pass | None) -> bool:
        """`watch` may be called in one thread, and the training run in another, as `nnabla_cli` does."""
        if thread == self.thread:
            self._thread_trains = self._thread_trains or run is None or run.trains
        elif run is None or run.trains:
            first_to_solve = run is None and self.tracks.round < 0
            if first_to_solve or not (self._thread_trains and _is_alive(self.thread)):
                self.thread, self._thread_trains, self._stopwatch = thread, True, Stopwatch()
        return thread == self.thread

    def before_pass(self, run: Pass) -> bool:
        self._begin_passes()
        self.logbook.advance(self.tracks.round, labelled=True)
        self._passes.note(run)
        self._measuring_layers = self._activations and self._prepare_layers(run)
        loss = None
        if run.backward:
            self._probes, loss = {}, plain_loss(run.roots[0])
            is_repeated = loss is not None and any(hash(run.roots[0]) in track.roots for track in self.tracks.all)
            self._routine_root = run.roots[0] if is_repeated and not run.dynamic else None
            self._alarm.check_loss(run.roots[0], loss, self._passes)
        self._diagnosing_pass = self.diagnose(Diagnosis.before_pass, run, loss)
        return self._measuring_layers or self._diagnosing_pass

    def before_function(self, function: Any, backward: bool) -> None:
        if backward and self._measuring_layers:
            self._passes.probe.measure_gradient(function)
        if self._diagnosing_pass:
            self.diagnose(Diagnosis.before_function, function)

    def after_function(self, function: Any, backward: bool) -> None:
        if not backward and self._measuring_layers:
            self._passes.probe.measure_output(function)

    def after_auto_forward(self, output: nn.Variable) -> None:
        self._begin_passes()
        if self._passes.due is None:
            self._passes.due = self._activations and self._layers_are_due([])
        if self._passes.due:
            self._passes.probe.measure_unnamed(output)

    def before_solver(self, solver: Solver, method: str) -> None:
        self._end_routine()
        if not (method == UPDATE or method in ADJUSTMENTS) or not self.tracks.follows(solver):
            return
        track = self._track_of(solver)
        # Now the gradients are whole, and neither decayed nor clipped, which would hide a fading or exploding one.
        if solver not in self._probes and self.is_due(track):
            self._probes[solver] = UpdateProbe(track, self.tracks, self._passes, self._names, self._selection)
        if method == UPDATE:
            self._alarm.before_update(track, self._passes)
            if solver in self._probes:
                self._probes[solver].before_update()
            self.diagnose(Diagnosis.before_update, self.tracks.name(track), track)

    def after_solver(self, solver: Solver, method: str, result: Any) -> None:
        if not self.tracks.follows(solver):
            return
        if method == UPDATE:
            self._end_update(self.tracks.of(solver))
        elif method in CHECKS and result:  # The script will skip this update.
            self._alarm.on_skip(self._track_of(solver), self._passes)
            self._passes.used = True

    def fail(self, error: Exception) -> None:
        follower.unfollow(self)
        self.failed = True
        logger.warning(f"watch has stopped, and training goes on: {error!r}")
        logger.debug("It stopped here:", exc_info=error)

    def _begin_passes(self) -> None:
        self._end_routine()
        if self._passes.used:
            self._passes = Passes(self.networks)
            self.logbook.sample_system(self.tracks.round)

    def _begin_routine(self, track: Track) -> None:
        """After an update, if the next step is likely to be a plain repeat of this one."""
        root, self._routine_root = self._routine_root, None
        is_scaled = follower.state.loss_scale != 1 or follower.state.rescaled
        if root is None or is_scaled or self.tracks.all != [track]:
            return
        if not self.diagnose(Diagnosis.has_idle_parameters, track):
            self.shortcut, self._passes = Routine(self, track, root), self._passes.repeated(root)

    def _end_routine(self) -> None:
        routine, self.shortcut = self.shortcut, None
        if routine and routine.took_forward:  # In mid-step, so the passes that it has taken are yet to be used.
            self._passes.used = False

    def _track_of(self, solver: Solver) -> Track:
        track = self.tracks.of(solver)
        track.refresh(self._names, self._passes.networks)
        if track.schedule is None:
            if self.tracks.round < 0:
                self.logbook.earlier_updates = earlier_updates(solver)
            joins = None if self._in_first_step() else self.tracks.next_round(track) - 1
            track.schedule = RoundSchedule(self.logbook.clock, self.interval, joins)
        return track

    def _in_first_step(self) -> bool:
        return self.tracks.round <= 0 or (self.tracks.round < _FIRST_STEP_ROUNDS and not self.logbook.clock.settled)

    def _prepare_layers(self, run: Pass) -> bool:
        hashes = set(map(hash, run.roots))
        owners = [track for track in self.tracks.all if not hashes.isdisjoint(track.roots)]
        return self._layers_are_due(owners) and self._passes.prepare(run, self._selection, familiar=bool(owners))

    def _layers_are_due(self, owners: list[Track]) -> bool:
        """Which solver a pass is for shows only afterwards, so it is measured if it may be for one that is due.

        `owners` are the solvers to whose last updates the same graph has led.
        """
        likely = [track for track in self.tracks.all if track in owners or track.last_round >= self.tracks.round - 1]
        return (not owners and self._in_first_step()) or any(map(self.is_due, likely))

    def _end_update(self, track: Track) -> None:
        name, round_ = self.tracks.name(track), self.tracks.next_round(track)
        probe = self._probes.pop(track.solver, None)
        measurement = probe.finish(round_, name) if probe else None
        if measurement:
            self._alarm.check_weights(measurement)
        self.tracks.count_update(track)
        track.roots, self._passes.used = frozenset(self._passes.hashes), True
        recent = (each.roots for each in self.tracks.all if each.last_round >= round_ - 1)
        self.networks.keep_only(frozenset().union(*recent))
        self.diagnose(Diagnosis.after_update, name, round_)
        if measurement and track.schedule:
            track.schedule.done(round_)
            if self._periods.is_due(round_):
                self._periods.done(round_)
                measurement.opens_period, measurement.times = True, self._stopwatch.lap(round_)
            self.logbook.hold(measurement)
        self.logbook.several_solvers |= self.tracks.are_several
        self.logbook.advance(round_, labelled=False)
        self._begin_routine(track)

    def _on_non_finite(self, origin: Origin) -> None:
        told = self.diagnose(Diagnosis.on_non_finite, self.round, origin)
        self.when_known(self.round, functools.partial(self.logbook.write_non_finite, origin, told))


def _is_alive(thread: int) -> bool:
    return any(each.ident == thread for each in threading.enumerate())
