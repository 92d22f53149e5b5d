"""Turns a training's backward passes and updates into Evidence."""

from __future__ import annotations

import collections
import math
import weakref
from typing import Any, Callable, Collection, Mapping

import nnabla as nn
import numpy as np

from .._graph.model import Node
from .._nnabla.arrays import is_written
from .._nnabla.observer import Pass
from .._summaries.statistics import measure
from .evidence import Evidence, Kernel, Look
from .evidence_idle import IdleParameters, Script
from .evidence_pass import PassEvidence, loss_of
from .evidence_plan import Plan
from .evidence_reader import Reader
from .evidence_schedule import Level, LookSchedule
from .layers import Layers

_MOST_PASSES = 3  # Of one update. The rest of an accumulation would show the same.
_FIRST_LOOKS, _MOST_LOOKS = 8, 64
_WEIGHT_SAMPLE = 2048
_LOSS_AFTER = "loss after"


class _Clearing:
    """Whether one solver's gradients are cleared between its updates."""

    def __init__(self) -> None:
        self.witness: nn.Variable | None = None  # A parameter that stands for all.
        self.seen: set[bool | None] = set()  # As each pass since the last update began. None is "not read".
        self.has_lapsed = False

    def before_pass(self, reader: Reader | None) -> None:
        if self.witness is not None and True not in self.seen:
            # A script may write zeros itself, which takes a read to tell.
            gradient = self.witness.grad
            self.seen.add(not is_written(gradient) or (bool(reader.norm(gradient) == 0) if reader else None))


class Collector:
    """Between looks it costs a few microseconds a step."""

    def __init__(self, longest_gap: int, network_of: Callable[[nn.Variable], Layers], script: Script) -> None:
        self.evidence = Evidence()
        self.schedule = LookSchedule(longest_gap)
        self._network_of, self._idle = network_of, IdleParameters(script)
        self._plans: weakref.WeakKeyDictionary[Layers, Plan] = weakref.WeakKeyDictionary()
        self._clearing: dict[str, _Clearing] = collections.defaultdict(_Clearing)
        self._levels: dict[object, Level] = collections.defaultdict(Level)
        self._computed: collections.deque[nn.Variable] = collections.deque(maxlen=_MOST_PASSES)
        self._looking_at = -1
        self._passes: list[PassEvidence] = []  # Those that were looked at, of the passes that the next update uses.
        self._pass_count = 0  # Since the last update.
        self._last_solver = ""
        self._look: Look | None = None
        self._weights: dict[Node, tuple[np.ndarray, float]] = {}  # A sample, and the gradient's norm.

    def before_forward(self, run: Pass, age: int) -> None:
        if not self._pass_count:
            self._passes = []
        if self._looking_at == age or self.schedule.is_due(age):
            self._computed.extend(run.roots)

    def before_backward(self, run: Pass, age: int, loss: float | None, rates: Mapping[str, float]) -> bool:
        """Returns whether to call `before_function`. `loss` is None if unread. `rates` are the solvers' own."""
        root, reader = run.roots[0], Reader()
        if not self._pass_count:
            self._passes = []
        self._pass_count += 1
        if self._pass_count == 1 and self._is_surprising(root, loss, rates, reader):
            self.schedule.look_closely(age)
        if self.schedule.is_due(age):
            self._looking_at = age
            self.schedule.looked(age)
        looking = self._looking_at == age
        for clearing in self._clearing.values():
            clearing.before_pass(reader if looking else None)
        if not looking or self._pass_count > _MOST_PASSES or any(each.root == root for each in self._passes):
            return False
        network = self._network_of(root)
        plan = self._plans[network] = self._plans.get(network) or Plan(network.nodes)
        self._passes.append(PassEvidence(root, plan, reader))
        return True

    def has_idle_parameters(self, name: str) -> bool:
        return self._idle.waits_on(name)

    def try_to_skip(self, name: str, age: int, loss: float, rate: float) -> bool:
        """If there is nothing to see, stand in for `before_backward` and `before_update`, and return True."""
        clearing, rates, losses = self._clearing[name], self._levels[name], self._levels[_LOSS_AFTER, name]
        if self.schedule.is_due(age) or rates.is_jump(rate) or losses.is_jump(loss):
            return False
        if clearing.witness is None or is_written(clearing.witness.grad):
            return False
        rates.follow(rate)
        losses.follow(loss)
        self._passes, self._pass_count, clearing.seen = [], 1, {True}
        return True

    def before_function(self, function: Any) -> None:
        self._passes[-1].before(function)

    def before_update(self, name: str, held: Collection[nn.Variable], rate: float, gradient_factor: float) -> None:
        """The gradients times `gradient_factor` have no loss scale in them."""
        self._idle.note_update(name)
        if not self._passes:
            return
        reader, passes, clearing = Reader(), self._passes, self._clearing[name]
        written = {variable for variable in held if is_written(variable.grad)}
        clearing.witness = min(written, key=lambda variable: variable.size, default=None)
        plans, main = [each.plan for each in passes], max(passes, key=lambda each: len(each.flows))
        self._weights = {
            node: (reader.sample(node.source.data, _WEIGHT_SAMPLE), gradient_factor * reader.norm(node.source.grad))
            for node in dict.fromkeys(main.plan.kernels.values())
            if node.source in written
        }
        trained = {node.name for node in self._weights}  # Two networks in a row are not one deep network.
        self._look = Look(
            self._looking_at,
            rate,
            passes[0].loss,
            passes[0].plan.chance,
            stale=clearing.seen == {False},
            normalized=main.plan.normalized,
            feeds=tuple(feed for each in passes for feed in each.feeds),
            labels=tuple(labels for each in passes for labels in each.labels),
            doubled=tuple(doubled for plan in plans for doubled in plan.doubled),
            flows=tuple(flow for flow in main.flows if flow.kernel in trained),
            units=tuple(main.units(written)),
            idle=self._idle.find(name, held, plans, self._computed),
        )

    def after_update(self, name: str, age: int) -> bool:
        """Returns whether there is a new look."""
        look, clearing = self._look, self._clearing[name]
        if look:
            looks = self.evidence.looks.setdefault(name, [])
            looks.append(look._replace(kernels=tuple(_kernel(node, *each) for node, each in self._weights.items())))
            if len(looks) > _MOST_LOOKS:
                del looks[_FIRST_LOOKS]
        if clearing.seen and True not in clearing.seen and not clearing.has_lapsed:
            clearing.has_lapsed = True
            self.schedule.look_closely(age + 1)
        clearing.seen, self._look, self._pass_count, self._last_solver = set(), None, 0, name
        self._computed.clear()
        self.evidence.age = age
        return look is not None

    def _is_surprising(self, root: nn.Variable, loss: float | None, rates: Mapping[str, float], reader: Reader) -> bool:
        values: dict[Any, float] = dict(rates)
        if loss is None and not reader.on_device:  # To read it at every step would make a device wait.
            loss = loss_of(root, reader)
        if loss is not None:
            values[_LOSS_AFTER, self._last_solver] = loss  # A GAN's losses are told apart by their turn.
        return sum(self._levels[key].follow(value) for key, value in values.items()) > 0


def _kernel(node: Node, before: np.ndarray, gradient: float) -> Kernel:
    with np.errstate(all="ignore"):
        change = Reader().sample(node.source.data, _WEIGHT_SAMPLE) - before
    scale = math.sqrt(node.source.size / before.size)
    weights, moved = (math.nan if each.non_finite else scale * each.norm for each in map(measure, (before, change)))
    return Kernel(node.name, weights, moved, gradient)
