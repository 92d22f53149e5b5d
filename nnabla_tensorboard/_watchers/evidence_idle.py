"""Finds the parameters that want a gradient and are not being updated, and tells why.

A Variable equals its unlinked copies, but each has its own `need_grad`. A graph holds such copies of its parameters,
and so does a solver. A parameter is frozen if the original or the graph's copy needs no gradient.
"""

from __future__ import annotations

from typing import Any, Collection, Iterable, Mapping, Protocol, Sequence

import nnabla as nn
import numpy as np

from .._graph.model import Node, inputs_first
from .._nnabla.arrays import has_gradient, is_written
from .._nnabla.links import inputs_of, outputs_of
from .evidence import Idle, Why
from .evidence_plan import Plan
from .evidence_reader import Reader

# The scopes that parametric functions add of their own: the layer of conv2/conv/W is conv2.
_OWN_SCOPES = {"affine", "bn", "conv", "deconv", "depthwise_conv", "embed", "gru", "lstm", "rnn"}
_VALUES = 64


class Script(Protocol):
    """What is known of the script beyond one graph."""

    def parameters(self) -> Mapping[str, nn.Variable]:
        """The originals, in the network's order."""

    def held(self, search: bool) -> set[nn.Variable]:
        """What the solvers hold that have updated. With `search`, which is slow, what any solver holds."""


class IdleParameters:
    def __init__(self, script: Script) -> None:
        self._script = script
        self._updated: set[nn.Variable] = set()
        self._waiting: dict[str, list[nn.Variable]] = {}  # By solver: held, and never yet given a gradient.
        self._first_values: dict[nn.Variable, np.ndarray] = {}  # A sample of each suspect.
        self._searched: set[nn.Variable] = set()
        self._excused: set[nn.Variable] = set()  # In a solver that is yet to be used, or updated without one.

    def waits_on(self, solver: str) -> bool:
        """Whether it holds a parameter that has yet to get a gradient."""
        return bool(self._waiting.get(solver))

    def note_update(self, solver: str) -> None:
        """Call it before every update. In most trainings nothing is waiting."""
        if waiting := self._waiting.get(solver):
            self._updated.update(variable for variable in waiting if is_written(variable.grad))
            waiting[:] = [variable for variable in waiting if variable not in self._updated]

    def find(
        self, solver: str, held: Collection[nn.Variable], plans: list[Plan], computed: Sequence[nn.Variable]
    ) -> tuple[Idle, ...]:
        """Call it before an update that is looked at. `plans` and `computed` are of its backward and forward passes."""
        self._waiting[solver] = [variable for variable in held if variable not in self._updated]
        self.note_update(solver)
        suspects = dict.fromkeys(self._in_no_solver(set(held), plans), Why.NO_SOLVER)
        if waiting := self._waiting[solver]:
            suspects.update(_without_gradient(waiting, plans, computed, none_updated=len(waiting) == len(held)))
        if not suspects:
            return ()
        named = {
            name: variable
            for name, variable in self._script.parameters().items()
            if variable in suspects and variable.need_grad and not self._moves_by_itself(variable)
        }
        trained = _trained_before(named)
        return tuple(
            Idle(name, _layer_of(name), suspects[variable], name in trained and variable not in self._updated)
            for name, variable in named.items()
        )

    def _in_no_solver(self, held: set[nn.Variable], plans: list[Plan]) -> set[nn.Variable]:
        used = (node.source for plan in plans for node in plan.parameters)
        unheld = {each for each in used if each not in held and each not in self._excused and has_gradient(each)}
        if unheld:
            unheld -= self._script.held(search=False)
        # By the second look a GAN's other solver has shown itself, so the slow search is seldom needed.
        if again := unheld.intersection(self._first_values) - self._searched:
            self._searched |= again
            self._excused |= again & self._script.held(search=True)
        return unheld - self._excused

    def _moves_by_itself(self, variable: nn.Variable) -> bool:
        """As a moving average does, or a parameter that the script updates with its own arithmetic."""
        values = Reader().sample(variable.data, _VALUES)
        if not np.array_equal(self._first_values.setdefault(variable, values), values):
            self._excused.add(variable)
        return variable in self._excused


def _without_gradient(
    waiting: list[nn.Variable], plans: list[Plan], computed: Sequence[nn.Variable], none_updated: bool
) -> dict[nn.Variable, Why]:
    in_graph = {node.source: node.source.need_grad for plan in plans for node in plan.parameters}
    waiting = [variable for variable in waiting if in_graph.get(variable, True)]
    if not waiting:
        return {}
    reached = {node.source for plan in plans for node in inputs_first([plan.output], _passes_gradient_to)}
    # A forward pass of its own computes what an unlinked input stands for.
    inputs = {node.source for plan in plans for node in plan.inputs}
    unlinked = [each for function in _functions_behind(computed) for each in outputs_of(function) if each in inputs]
    upstream = {each: each.need_grad for function in _functions_behind(unlinked) for each in inputs_of(function)}
    found = {}
    for variable in waiting:
        if variable in reached:
            if none_updated:  # Otherwise it is an input for which its function has no gradient.
                found[variable] = Why.ERASED
        elif variable in in_graph or upstream.get(variable):
            found[variable] = Why.BLOCKED
        elif variable not in upstream:
            found[variable] = Why.UNUSED
    return found


def _passes_gradient_to(node: Node) -> list[Node]:
    return [
        source
        for source, port in node.inputs
        if (outputs_of(source.source)[port] if source.is_function else source.source).need_grad
    ]


def _functions_behind(variables: Sequence[nn.Variable]) -> Iterable[Any]:
    def makers(outputs: Sequence[nn.Variable]) -> list[Any]:
        return [function for each in outputs if (function := each.parent) is not None]

    return inputs_first(makers(variables), lambda function: makers(inputs_of(function)))


def _layer_of(parameter: str) -> str:
    parts = parameter.split("/")[:-1] or [parameter]
    return "/".join(parts[:-1] if len(parts) > 1 and parts[-1] in _OWN_SCOPES else parts)


def _trained_before(parameters: Mapping[str, nn.Variable]) -> set[str]:
    """A bias starts as a constant, so one with many values has been trained. A layer with none goes with the rest."""
    layers: dict[str, bool] = {}
    for name, variable in parameters.items():
        if name.rpartition("/")[2].startswith("b"):
            varies = len(np.unique(Reader().sample(variable.data, _VALUES))) > 2
            layers[_layer_of(name)] = varies or layers.get(_layer_of(name), False)
    return {name for name in parameters if layers.get(_layer_of(name), any(layers.values()))}
