"""The findings of `watch`: gathers the evidence, has it judged, and tells every outlet."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Any, Callable, Mapping

import nnabla as nn

from .._findings.judge import Judge
from .._findings.losses import binned, is_loss
from .._findings.signs import listed
from .._monitors.directory import MonitorDirectory
from .._nnabla.follower import state
from .._nnabla.observer import Pass, guarded
from .._summaries.finding import Finding
from .._support.notices import logger
from .._watchers.evidence import NonFinite, Point, Timing
from .._watchers.evidence_collector import Collector
from .._watchers.origin import DATA, Origin
from .._writer import listeners
from .diagnosis_outlets import Outlets
from .solvers import Track
from .stopwatch import Stopwatch

if TYPE_CHECKING:
    from .training import Training

_LONGEST_GAP = 100  # Between two looks, unless the interval is longer.
_MOST_TIMINGS, _MOST_POINTS, _MOST_SERIES = 100, 1024, 64


class Diagnosis:
    """The training thread calls it. If it raises, it hears no more, and the rest of `watch` goes on.

    A rule counts rounds from the start of watching. The script's steps may be known only later.
    """

    def __init__(self, training: Training) -> None:
        self.training = training
        self.failed = False
        self._collector = self._new_collector()
        self._evidence = self._collector.evidence
        self._judge = Judge()
        self._stopwatch, self._begun_round = Stopwatch(), -1
        self._listener = _Listener(self, self._evidence.series)
        self._is_listening = self._nan_is_new = self._has_examined = False
        self._findings: list[Finding] = []
        self._outlets: Outlets | None = None

    @property
    def findings(self) -> list[Finding]:
        if self._nan_is_new:
            guarded(self, self._examine)
        return self._findings

    def before_pass(self, run: Pass, loss: float | None) -> bool:
        """Returns whether to call `before_function` in this pass."""
        round_ = self.training.round
        if not self._is_listening:  # Not sooner: the process that trains may be a fork, which inherits no listener.
            self._is_listening = True
            listeners.subscribe(self._listener)
        if not run.backward:
            if self._nan_is_new:  # The script has skipped the update.
                self._examine()
            self._collector.before_forward(run, round_)
            return False
        self._begin_round(round_)
        rates = {track.name: track.solver.learning_rate() for track in self.training.tracks.all}
        return self._collector.before_backward(run, round_, loss, rates)

    def has_idle_parameters(self, track: Track) -> bool:
        """If so, it must hear of every pass, to learn whether and why they get no gradient."""
        return self._collector.has_idle_parameters(track.name)

    def refuses_to_skip(self, track: Track, loss: float) -> bool:
        """Ask before the backward pass of a round that repeats the last. If it skips, call only `after_update`."""
        round_ = track.last_round + 1
        self._begin_round(round_)
        return not self._collector.try_to_skip(track.name, round_, loss, track.solver.learning_rate())

    def before_function(self, function: Any) -> None:
        self._collector.before_function(function)

    def before_update(self, name: str, track: Track) -> None:
        factor = 1.0 if track.solver in state.rescaled else 1 / state.loss_scale
        self._collector.before_update(name, track.parameters.values(), track.solver.learning_rate(), factor)

    def after_update(self, name: str, round_: int) -> None:
        if self._collector.after_update(name, round_) or self._nan_is_new:
            self._examine()
            if self._judge.has_new_suspicion:
                self._collector.schedule.look_closely(round_ + 1)

    def on_non_finite(self, round_: int, origin: Origin) -> bool:
        """Returns that the user will be told. It is judged after this step's update, whose look may show the cause."""
        message = f"{origin.sentence[0].upper()}{origin.sentence[1:]}\n{origin.evidence}".rstrip()
        self._evidence.non_finite = NonFinite(round_, origin.layer, message, origin.where == DATA)
        self._nan_is_new = True
        return True

    def on_start(self, directory: MonitorDirectory, first_step: int) -> None:
        """The steps are known from now on. Nothing may be logged before."""
        self._outlets = Outlets(directory, first_step)

    def conclude(self) -> None:
        """Judge as if the training had ended, while those who should hear of it still listen."""
        self._examine(ended=True)
        if self._findings:
            self.training.logbook.finish()

    def close(self) -> None:
        self._examine(ended=True)
        if self._has_examined:
            self._when_known(self._evidence.age, self._sum_up)
        elif self._outlets:
            self._outlets.say("not checked for faults, because the updates followed no call of backward()")
        self._release()

    def fail(self, error: Exception) -> None:
        self.failed = True
        logger.warning(f"watch has stopped looking for faults, and training goes on: {error!r}")
        self._release()

    def parameters(self) -> Mapping[str, nn.Variable]:
        """This and `held` are what the collector asks about the script."""
        return self.training.parameters()

    def held(self, search: bool) -> set[nn.Variable]:
        held = {variable for track in self.training.tracks.all for variable in track.parameters.values()}
        return held.union(*(each.get_parameters().values() for each in self.training.solvers())) if search else held

    def _begin_round(self, round_: int) -> None:
        if round_ <= self._begun_round:
            return
        self._begun_round = round_
        # The lap ends here, before any measuring, which would count as time outside.
        if times := self._stopwatch.lap(round_):
            self._evidence.timings.append(Timing(times.forward + times.backward + times.update, times.outside))
            del self._evidence.timings[:-_MOST_TIMINGS]

    def _release(self) -> None:
        listeners.unsubscribe(self._listener)
        self._collector = self._new_collector()  # The old one holds the script's graphs and parameters.

    def _new_collector(self) -> Collector:
        gap = max(self.training.interval, _LONGEST_GAP)
        return Collector(gap, self.training.networks.before_backward, self)

    def _examine(self, ended: bool = False) -> None:
        evidence, self._nan_is_new = self._evidence, False
        if not (evidence.looks or evidence.non_finite):
            return
        if not self._has_examined:
            self._has_examined = True
            self._when_known(0, lambda outlets, _: outlets.mark_as_checked())
        evidence.ended = ended
        evidence.first_step = self.training.step_of(0)
        for verdict in self._judge.examine(evidence):
            self._findings.append(dataclasses.replace(verdict, step=self.training.step_of(verdict.step)))
            self._when_known(verdict.step, functools.partial(self._tell, len(self._findings) - 1))

    def _when_known(self, round_: int, action: Callable[[Outlets, int], None]) -> None:
        def act(step: int) -> None:
            if self._outlets and not self.failed:
                guarded(self, action, self._outlets, step)

        self.training.when_known(round_, act)

    def _tell(self, place: int, outlets: Outlets, step: int) -> None:
        self._findings[place] = outlets.tell(dataclasses.replace(self._findings[place], step=step))

    def _sum_up(self, outlets: Outlets, last_step: int) -> None:
        findings, steps = self._findings, f"steps {outlets.first_step} to {last_step}"
        if not findings:
            line = f"no findings in {steps}"
        else:
            parts = []
            for each in findings:
                symptoms = [kind for kind, cause in self._judge.symptoms.items() if cause == each.kind]
                explains = f" (which explains {listed(symptoms)})" if symptoms else ""
                parts.append(f"{each.kind} at step {each.step}{explains}")
            line = f"{len(findings)} finding{'s' * (len(findings) > 1)} in {steps}: {', '.join(parts)}"
        outlets.say(line)


class _Listener(listeners.Listener):
    """Keeps the script's own losses, thinning them as they grow."""

    def __init__(self, diagnosis: Diagnosis, series: dict[str, list[Point]]) -> None:
        self._diagnosis, self._training, self._series = diagnosis, diagnosis.training, series
        self._heard_in_full: set[str] = set()  # Their scalars are only the means of what `on_add` has had.
        self._is_loss = functools.lru_cache(maxsize=4096)(is_loss)

    def on_add(self, tag: str, step: int, value: float | None) -> None:
        if value is not None and self._keep(tag, step, value):
            self._heard_in_full.add(tag)

    def on_scalar(self, tag: str, step: int, value: float, detail: bool) -> None:
        if not detail and tag not in self._heard_in_full:
            self._keep(tag, step, value)

    def on_finish(self, directory: MonitorDirectory) -> None:
        watched = self._training.logbook.directory
        if watched and watched.output.directory == directory.output.directory:
            guarded(self._diagnosis, self._diagnosis.conclude)

    def _keep(self, tag: str, index: int, value: float) -> bool:
        if not self._is_loss(tag) or (tag not in self._series and len(self._series) == _MOST_SERIES):
            return False
        points = self._series.setdefault(tag, [])
        points.append(Point(self._training.tracks.round, index, value))
        if len(points) == _MOST_POINTS:
            points[:] = binned(points, _MOST_POINTS // 2)
        return True
