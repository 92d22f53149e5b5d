"""Follows one training: decides what to measure, and when, and tells the subscribers."""

from __future__ import annotations

import dataclasses
import functools
import threading
from typing import Any, Callable, Sequence

import nnabla as nn
from nnabla.solver import Solver

from .._nnabla import follower
from .._nnabla.follower import Pass, tell
from .._nnabla.search import instances_of
from .._nnabla.solvers import earlier_updates
from .._support.notices import logger
from .._watchers.layers import Layers
from .._watchers.origin import Origin
from .._watchers.parameter_probe import ParameterCards
from .alarm import Alarm
from .logbook import Logbook
from .measurement import Measurement, ParameterMeasuring, Passes, Selection
from .names import Names
from .solvers import Track, Tracks, held_by
from .stopwatch import Stopwatch
from .subscriber import Subscriber, Update

_EARLY_LAP = 5, 25  # The rounds between which the subscribers get a first time split.


@dataclasses.dataclass
class _Coming:
    """An update whose gradients are whole."""

    update: Update
    rescaled: float  # What `scale_grad` had multiplied them by.
    shown: bool
    measuring: ParameterMeasuring | None = None
    networks: list[Layers] = dataclasses.field(default_factory=list)
    others: set[nn.Variable] = dataclasses.field(default_factory=set)  # What only other solvers hold.


class Training(follower.Observer):
    """Each solver is measured at its first update from a due step on, so that one that updates rarely is not missed."""

    times_passes = True

    def __init__(
        self, logbook: Logbook, interval: int, tracks: Tracks, names: Names, selection: Selection, activations: bool
    ) -> None:
        self.interval = interval
        self.subscribers: list[Subscriber] = []
        self.failed = False
        self.logbook, self.tracks = logbook, tracks
        self._names, self._selection, self._activations = names, selection, activations
        self._passes = Passes(names)
        self._alarm = Alarm(self._on_non_finite)
        self._measuring_layers = False
        self._hooked: list[Subscriber] = []
        self._coming: dict[Track, _Coming] = {}
        self._calls: dict[Solver, list[str]] = {}
        self._not_yet_updated: set[int] | None = None  # The hashes of what other solvers held at the first update.
        self._period_round: int | None = None  # The last round that opened a period.
        self._stopwatch, self._early_stopwatch = Stopwatch(), Stopwatch()
        logbook.on_start = functools.partial(self.tell_subscribers, "on_start")

    # For the subscribers.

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

    def network(self, roots: Sequence[nn.Variable]) -> Layers:
        """Under the names that the records have."""
        return self._names.network(roots)

    def solvers(self) -> list[Solver]:
        """All of the process, whether they have updated or not. It searches the process, so call it rarely."""
        return instances_of(Solver)

    def tell_subscribers(self, method: str, *arguments: Any) -> list[Subscriber]:
        """Returns those that answered True."""
        return _tell_each(self.subscribers, method, *arguments)

    def release(self) -> None:
        """Let go of the script's graphs and solvers."""
        self._passes, self._coming, self._calls, self.tracks.all = Passes(self._names), {}, {}, []

    # The follower's calls.

    def hears_solver_of(self, thread: int) -> bool:
        # `watch` may be called in one thread, and the training run in another.
        if thread != self.thread and (
            self.tracks.round < 0 or all(t.ident != self.thread for t in threading.enumerate())
        ):
            self.thread, self._stopwatch = thread, Stopwatch()
        return thread == self.thread

    def before_pass(self, run: Pass) -> bool:
        if self._passes.used:
            self._passes = Passes(self._names)
        self.logbook.advance(self.tracks.round, labelled=True)
        self._passes.note(run)
        if run.backward:
            self._coming, self._calls = {}, {}
        self._measuring_layers = self._activations and self._prepare_layers(run)
        if run.backward:
            self._alarm.check_loss(run.roots[0], self._passes)
        self._hooked = self.tell_subscribers("before_pass", run)
        return self._measuring_layers or bool(self._hooked)

    def before_function(self, function: Any, backward: bool) -> None:
        if backward and self._measuring_layers:
            self._passes.probe.measure_gradient(function)
        _tell_each(self._hooked, "before_function", function, backward)

    def after_function(self, function: Any, backward: bool) -> None:
        if not backward and self._measuring_layers:
            self._passes.probe.measure_output(function)
        _tell_each(self._hooked, "after_function", function, backward)

    def after_pass(self, run: Pass) -> None:
        self.tell_subscribers("after_pass", run)

    def before_solver(self, solver: Solver, method: str) -> None:
        if (method == follower.UPDATE or method in follower.ADJUSTMENTS) and self.tracks.follows(solver):
            track = self.tracks.of(solver)
            coming = self._coming.get(track) or self._begin_update(track)
            if method == follower.UPDATE:
                self._alarm.before_update(solver, self._passes)
                if coming.measuring:
                    coming.measuring.before_update()
                coming.update = self._update(track, coming.update.parameters)
                self.tell_subscribers("before_update", coming.update)

    def after_solver(self, solver: Solver, method: str, result: Any) -> None:
        if not self.tracks.follows(solver):
            return
        if method == follower.UPDATE:
            self._end_update(self.tracks.of(solver))
        elif method in follower.CHECKS and result:  # The script will skip this update.
            self._alarm.on_skip(solver, self._passes)
            self._passes.used = True
        elif method != follower.ZERO:
            self._calls.setdefault(solver, []).append(method)

    def fail(self, error: Exception) -> None:
        follower.unfollow(self)
        self.failed = True
        logger.warning(f"watch has stopped, and training goes on: {error!r}")
        logger.debug("It stopped here:", exc_info=error)

    # What is due.

    def _is_due(self, last_round: int | None, round_: int) -> bool:
        """Whether the last index of an interval has been reached since `last_round`."""
        if last_round is None:
            return True
        return (self.step_of(round_) + 1) // self.interval > (self.step_of(last_round) + 1) // self.interval

    def _track_is_due(self, track: Track) -> bool:
        first = track.first_round - 1 if track.first_round > 0 else None
        return self._is_due(
            first if track.measured_round is None else track.measured_round, self.tracks.next_round(track)
        )

    def _prepare_layers(self, run: Pass) -> bool:
        """Which solver a pass is for shows only afterwards, so it is measured if it may be for one that is due."""
        hashes, round_ = set(map(hash, run.roots)), self.tracks.round
        owners = [track for track in self.tracks.all if not hashes.isdisjoint(track.roots)]
        likely = [track for track in self.tracks.all if track in owners or track.last_round >= round_ - 1]
        shown = (round_ <= 0 and not owners) or any(map(self._track_is_due, likely))
        if not (shown or self.tell_subscribers("wants_measurement", self.round)):
            return False
        return self._passes.prepare(run, self._selection if shown else None, familiar=bool(owners))

    # An update.

    def _begin_update(self, track: Track) -> _Coming:
        if self.tracks.round < 0:
            self.logbook.earlier_updates = earlier_updates(track.solver)
        held = self._named_parameters(track)
        update = self._update(track, held)
        rescaled = follower.state.rescaled.get(track.solver, 1.0)
        coming = self._coming[track] = _Coming(update, rescaled, self._track_is_due(track))
        if coming.shown or self.tell_subscribers("wants_measurement", update.round):
            coming.networks = self._passes.networks()
            used = {node.label: node.source for network in coming.networks for node in network.parameters}
            coming.others = self._held_elsewhere(track, {*used.values(), *held.values()}) - set(held.values())
            loose = {name: v for name, v in used.items() if name not in held and v not in coming.others}
            cards = self._selection.parameters(self._names.table()) if coming.shown else ParameterCards({}, False)
            coming.measuring = ParameterMeasuring(held, loose, cards)
        self.tell_subscribers("on_gradients", update)
        return coming

    def _update(self, track: Track, held: Any) -> Update:
        solver, round_ = track.solver, self.tracks.next_round(track)
        factor = 1.0 if solver in follower.state.rescaled else 1 / follower.state.loss_scale
        calls = tuple(self._calls.get(solver, ()))
        return Update(solver, self.tracks.name(track, held), round_, solver.learning_rate(), held, factor, calls)

    def _named_parameters(self, track: Track) -> dict[str, nn.Variable]:
        """It runs at every update, so it looks names up only when the solver's parameters change."""
        held = {hash(variable): variable for variable in track.solver.get_parameters().values()}
        if held.keys() != track.held:
            self._names.learn(track.solver)
            track.held = set(held)
            track.names = {hash(v): name for name, v in self._names.table().items() if hash(v) in held}
        return {name: held[key] for key, name in track.names.items()}

    def _held_elsewhere(self, track: Track, own: set[nn.Variable]) -> set[nn.Variable]:
        if self._not_yet_updated is None:  # A GAN's second solver has not been heard of at the first update.
            known = {hash(variable) for variable in (*own, *self._names.table().values())}
            others = [each for each in self.tracks.given or self.solvers() if each is not track.solver]
            self._not_yet_updated = known & {hash(variable) for variable in held_by(others)}
        held = held_by(each.solver for each in self.tracks.all if each is not track)
        held |= {variable for variable in own if hash(variable) in self._not_yet_updated}
        elsewhere = self._not_yet_updated - track.held
        self.logbook.several_solvers |= len(self.tracks.all) > 1 or bool(elsewhere)
        return held

    def _end_update(self, track: Track) -> None:
        coming = self._coming.pop(track, None)
        if coming is None:  # We began to follow during this call.
            return
        measurement = coming.measuring and self._measurement(coming, coming.measuring)
        if measurement:
            self._alarm.check_weights(measurement)
        self.tracks.count_update(track)
        self._calls.pop(track.solver, None)
        track.roots = frozenset(self._passes.hashes)
        round_ = self.tracks.round
        self.tell_subscribers("after_update", coming.update)
        if measurement:
            self.tell_subscribers("on_measurement", measurement)
            if coming.shown:
                track.measured_round = round_
                if self._is_due(self._period_round, round_):
                    self._period_round, measurement.opens_period = round_, True
                    measurement.times = self._lap(self._stopwatch)
                self.logbook.hold(measurement)
        if round_ in _EARLY_LAP and track is self.tracks.all[0]:
            self._lap(self._early_stopwatch)
        self._passes.used = True
        self.logbook.advance(round_, labelled=False)

    def _measurement(self, coming: _Coming, measuring: ParameterMeasuring) -> Measurement:
        update, factor = coming.update, follower.unscaling_factor(coming.update.solver)
        parameters = measuring.finish(factor / coming.rescaled if coming.rescaled else 1.0)
        measurement = Measurement(
            update.round, update.name, update.learning_rate, parameters, list(self._names.table())
        )
        self._passes.add_to(measurement, coming.networks, coming.others, factor)
        return measurement

    def _lap(self, stopwatch: Stopwatch) -> Any:
        if times := stopwatch.lap(self.tracks.round):
            self.tell_subscribers("on_times", self.tracks.round, times)
        return times

    def _on_non_finite(self, origin: Origin) -> None:
        def report(step: int) -> None:
            assert self.logbook.report
            self.logbook.report.keep_non_finite(step, origin)
            if not self.tell_subscribers("on_non_finite", step, origin):
                self.logbook.report.tell_of_non_finite(step, origin)

        self.when_known(self.round, report)


def _tell_each(subscribers: list[Subscriber], method: str, *arguments: Any) -> list[Subscriber]:
    return [each for each in subscribers if not each.failed and tell(each, method, *arguments)]
