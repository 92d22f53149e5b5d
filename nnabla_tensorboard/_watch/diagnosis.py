"""The findings of `watch`: gathers the evidence, has it judged, and tells every outlet."""

from __future__ import annotations

import dataclasses
import functools
import html
import sys
from typing import TYPE_CHECKING, Any, Mapping

import nnabla as nn
from nnabla.solver import Solver

from .._findings.judge import KINDS, Judge
from .._findings.losses import binned, is_loss
from .._findings.signs import listed
from .._monitors.directory import MonitorDirectory
from .._nnabla.follower import Pass
from .._summaries import finding as stored
from .._summaries import text
from .._summaries.finding import Finding
from .._support.notices import logger
from .._watchers.evidence import NonFinite, Point, Timing
from .._watchers.evidence_collector import Collector
from .._watchers.origin import DATA, Origin
from .._writer import listeners
from .stopwatch import Stopwatch
from .subscriber import Subscriber, Update

if TYPE_CHECKING:
    from .training import Training

_LONGEST_GAP = 100  # Between two looks, unless the interval is longer.
_MOST_TIMINGS, _MOST_POINTS, _MOST_SERIES = 100, 1024, 64
_TEXT_SCOPE = "findings"


class Diagnosis(Subscriber):
    """A rule counts rounds from the start of watching. The script's steps may be known only later."""

    def __init__(self, training: Training) -> None:
        super().__init__(training)
        self._collector = self._new_collector()
        self._evidence = self._collector.evidence
        self._judge = Judge()
        self._stopwatch, self._timed_round = Stopwatch(), -1
        self._series = _Series(self._evidence.series, training)
        self._nan_is_new = False
        self._findings: list[Finding] = []
        self._outlets: _Outlets | None = None
        listeners.subscribe(self._series)

    @property
    def findings(self) -> list[Finding]:
        if self._nan_is_new:
            self._examine()
        return self._findings

    def before_pass(self, run: Pass) -> bool:
        round_ = self.training.round
        if round_ > self._timed_round:  # Here, before any measuring, which would count as time outside.
            self._timed_round = round_
            if times := self._stopwatch.lap(round_):
                self._evidence.timings.append(Timing(times.forward + times.backward + times.update, times.outside))
                del self._evidence.timings[:-_MOST_TIMINGS]
        if not run.backward:
            if self._nan_is_new:  # The script has skipped the update.
                self._examine()
            self._collector.before_forward(run.roots, round_)
            return False
        rates = {track.name: track.solver.learning_rate() for track in self.training.tracks.all}
        return self._collector.before_backward(run.roots[0], round_, rates)

    def before_function(self, function: Any, backward: bool) -> None:
        self._collector.before_function(function)

    def before_update(self, update: Update) -> None:
        self._collector.before_update(update.name, update.solver, update.gradient_factor)

    def after_update(self, update: Update) -> None:
        if self._collector.after_update(update.name, update.round) or self._nan_is_new:
            self._examine()
            if self._judge.has_new_suspicion:
                self._collector.schedule.look_closely(update.round + 1)

    def on_non_finite(self, round_: int, origin: Origin) -> bool:
        """It is judged after this step's update, whose look may show the cause."""
        message = f"{origin.sentence[0].upper()}{origin.sentence[1:]}\n{origin.evidence}".rstrip()
        self._evidence.non_finite = NonFinite(round_, origin.layer, message, origin.where == DATA)
        self._nan_is_new = True
        return True

    def on_start(self, directory: MonitorDirectory, first_step: int) -> None:
        self._outlets = _Outlets(directory, first_step)

    def close(self) -> None:
        if self._evidence.looks or self._nan_is_new:
            self._evidence.ended = True
            self._examine()
            self.training.when_known(self._evidence.age, self._sum_up)
        self._release()

    def fail(self, error: Exception) -> None:
        super().fail(error)
        self._release()

    def _release(self) -> None:
        listeners.unsubscribe(self._series)
        self._collector = self._new_collector()  # The old one holds the script's graphs and parameters.

    def _new_collector(self) -> Collector:
        gap = max(self.training.interval, _LONGEST_GAP)
        return Collector(gap, lambda root: self.training.network([root]).nodes, self)

    def parameters(self) -> Mapping[str, nn.Variable]:
        return self.training.parameters()

    def solvers(self) -> list[Solver]:
        return self.training.solvers()

    def used_solvers(self) -> list[Solver]:
        return [track.solver for track in self.training.tracks.all]

    def _examine(self) -> None:
        evidence, self._nan_is_new = self._evidence, False
        evidence.first_step = self.training.step_of(0)
        for verdict in self._judge.examine(evidence):
            self._findings.append(dataclasses.replace(verdict, step=self.training.step_of(verdict.step)))
            self.training.when_known(verdict.step, functools.partial(self._tell, len(self._findings) - 1))

    def _tell(self, place: int, step: int) -> None:
        assert self._outlets
        self._findings[place] = self._outlets.tell(dataclasses.replace(self._findings[place], step=step))

    def _sum_up(self, last_step: int) -> None:
        assert self._outlets
        findings, steps = self._findings, f"steps {self._outlets.first_step} to {last_step}"
        if not findings:
            line = f"no findings in {steps}"
        else:
            parts = []
            for each in findings:
                symptoms = [kind for kind, cause in self._judge.symptoms.items() if cause == each.kind]
                explains = f" (which explains {listed(symptoms)})" if symptoms else ""
                parts.append(f"{each.kind} at step {each.step}{explains}")
            line = f"{len(findings)} finding{'s' * (len(findings) > 1)} in {steps}: {', '.join(parts)}"
        print(f"watch{self._outlets.rank}: {line}.", file=sys.stderr, flush=True)


class _Outlets:
    """The console, the stored record, the Text page, and whoever listens for alerts."""

    def __init__(self, directory: MonitorDirectory, first_step: int) -> None:
        self.first_step = first_step
        self.rank = f" on rank {directory.rank}" if directory.rank else ""
        self._output = directory.output
        self._told: list[Finding] = []
        self._owner = self._output.own(_TEXT_SCOPE, f"/(records|{'|'.join(KINDS)})")
        self._owner.reach(first_step)
        # An empty record tells a run with no findings from one that was never checked.
        self._output.write(stored.KIND, stored.TAG, stored.encode([]), first_step)

    def tell(self, finding: Finding) -> Finding:
        """Returns it as it was stored, where steps never go back."""
        step = max(finding.step, self._told[-1].step if self._told else self.first_step)
        finding = dataclasses.replace(finding, step=step)
        self._told.append(finding)
        self._owner.reach(step)
        logger.warning(f"watch{self.rank}: {finding}")
        record = stored.encode([each for each in self._told if each.step == step])
        self._output.write(stored.KIND, stored.TAG, record, step)
        tag = f"{_TEXT_SCOPE}/{finding.kind}"
        self._output.write("text", tag, text.encode(tag, _as_paragraphs(str(finding))), step)
        title, _, rest = str(finding).partition("\n")
        self._output.alert(listeners.Alert(title, rest, step))
        return finding


def _as_paragraphs(plain: str) -> str:
    """Markdown leaves a block of HTML alone, and unlike <pre>, a paragraph wraps."""
    return "\n".join(f"<p>{html.escape(line, quote=False)}</p>" for line in plain.splitlines())


class _Series(listeners.Listener):
    """Keeps the script's own losses, thinning them as they grow."""

    def __init__(self, series: dict[str, list[Point]], training: Training) -> None:
        self._series, self._training = series, training
        self._heard_in_full: set[str] = set()  # Their scalars are only the means of what `on_add` has had.
        self._is_loss = functools.lru_cache(maxsize=4096)(is_loss)

    def on_add(self, tag: str, step: int, value: float | None) -> None:
        if value is not None and self._keep(tag, step, value):
            self._heard_in_full.add(tag)

    def on_scalar(self, tag: str, step: int, value: float, detail: bool) -> None:
        if not detail and tag not in self._heard_in_full:
            self._keep(tag, step, value)

    def _keep(self, tag: str, index: int, value: float) -> bool:
        if not self._is_loss(tag) or (tag not in self._series and len(self._series) == _MOST_SERIES):
            return False
        points = self._series.setdefault(tag, [])
        points.append(Point(self._training.tracks.round, index, value))
        if len(points) == _MOST_POINTS:
            points[:] = binned(points, _MOST_POINTS // 2)
        return True
