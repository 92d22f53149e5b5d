"""Says where a NaN or an infinity began, from the buffers that a pass has left."""

from __future__ import annotations

import functools
from typing import Collection, NamedTuple, Sequence

import nnabla as nn
import numpy as np

from .._graph.model import PARAMETER, Node, inputs_first
from .._nnabla.arrays import has_data, has_value, view
from .._nnabla.links import outputs_of
from .._nnabla.recompute import recomputed
from .layer_probe import LayerProbe
from .layers import Layers

# A loss scale that is halved this often is far below 1, so the scale is not the cause.
MAX_SKIPPED_UPDATES = 30
DATA, WEIGHTS, FORWARD, BACKWARD = "data", "weights", "forward", "backward"


class Origin(NamedTuple):
    where: str  # DATA, WEIGHTS, FORWARD or BACKWARD.
    layer: str | None  # As the Graphs page names it.
    exact: bool  # If not, `layer` is where the value was first seen.
    sentence: str
    evidence: str = ""


def describe_array(array: nn.NdArray | None) -> str:
    if array is None or not has_value(array):
        return "already freed"
    values = view(array)
    finite = values[np.isfinite(values)]
    parts = [f"{finite.min():.4g} to {finite.max():.4g}"] if finite.size else []
    if finite.size < values.size:
        parts.append(f"{np.isnan(values).sum()} NaN and {np.isinf(values).sum()} infinite of {values.size}")
    return ", ".join(parts) or "empty"


class Trace:
    """Walks from a bad value towards the inputs, for as long as the values are bad or unknown.

    It does not begin at the inputs, because there it would blame an attention mask's harmless infinity.
    """

    def __init__(self, network: Layers, probe: LayerProbe | None = None) -> None:
        self._network = network
        self._order = {node: place for place, node in enumerate(network.nodes)}
        self._measured = probe.layers if probe else {}
        self._outputs: dict[Node, list[nn.NdArray] | None] = {}
        self._is_bad = functools.lru_cache(maxsize=None)(self._look)

    def from_loss(self) -> Origin | None:
        return self._upstream([node for node in self._network.nodes if node.inputs and not node.is_function])

    def from_gradients(self, bad: Collection[nn.Variable]) -> Origin | None:
        """The loss is finite, but a ReLU may have swallowed a NaN on the way to it."""
        users = [node for node in self._network.of_function.values() if _reads(node, bad)]
        if not users:
            return None
        origin = self._upstream([node for node in self._network.of_function.values() if _reads(node)])
        if origin:
            return origin
        last = users[-1]
        name = next(
            producer.label for producer, _ in last.inputs if producer.op == PARAMETER and producer.source in bad
        )
        sentence = (
            f"the loss is finite, but the gradient of {name} has a NaN or infinity. It is made in the backward pass, "
            f"by {last.name} or between it and the loss."
        )
        return Origin(BACKWARD, last.name, False, sentence, "MonitorActivations(check_finite=True) names the function.")

    def _upstream(self, starts: Sequence[Node]) -> Origin | None:
        bad, seen, pending = [], set(starts), list(starts)
        while pending:
            node = pending.pop()
            if self._is_bad(node):
                bad.append(node)
            ahead = {producer for producer, _ in node.inputs if self._is_bad(producer) is not False} - seen
            seen |= ahead
            pending += ahead
        # A NaN is never meant, and an infinity in an input may be.
        causes = [node for node in bad if node.is_function or node.op == PARAMETER or not self._is_mask(node)]
        return self._blame(min(causes or bad, key=self._rank)) if bad else None

    def _rank(self, node: Node) -> tuple[bool, int]:
        return node.is_function, self._order[node]

    def _is_mask(self, node: Node) -> bool:
        values = view(node.source.data)
        return not (np.isnan(values) | np.isposinf(values)).any() and np.unique(values).size <= 2

    def _blame(self, node: Node) -> Origin:
        if not node.is_function:
            where, kind = (WEIGHTS, "parameter") if node.op == PARAMETER else (DATA, "input")
            user = next((each for each in self._network.of_function.values() if (node, 0) in each.inputs), node)
            name = node.label if where == WEIGHTS else node.name
            sentence = f"the first NaN or infinity is in the {kind} {name}, which {user.name} reads."
            return Origin(where, user.name, True, sentence, f"  {name}: {describe_array(node.source.data)}")
        lines = [
            f"  input {producer.name}: {describe_array(self._array(producer, port))}" for producer, port in node.inputs
        ]
        lines += [f"  output: {describe_array(self._array(node, port))}" for port in range(len(node.shapes))]
        freed = self._freed_before(node)
        sentence = f"the first NaN or infinity is made by {node.name} ({node.op}), in the forward pass."
        if freed:
            sentence = (
                f"the first NaN or infinity is made in the forward pass, by {node.name} ({node.op}) or by a function "
                f"before it whose output NNabla has freed: {', '.join(freed[:5])}{', …' * (len(freed) > 5)}."
            )
        return Origin(FORWARD, node.name, not freed, sentence, "\n".join(lines))

    def _freed_before(self, node: Node) -> list[str]:
        freed: dict[Node, None] = {}
        pending = [node]
        while pending:
            for producer, _ in pending.pop(0).inputs:
                if producer.is_function and producer not in freed and self._is_bad(producer) is None:
                    freed[producer] = None
                    pending.append(producer)
        return [each.name for each in freed]

    def _look(self, node: Node) -> bool | None:
        """None if it can no longer be told."""
        if node.source is None or node.op == "Sink":
            return None
        arrays = self._arrays(node)
        if arrays:
            return not all(np.isfinite(view(array)).all() for array in arrays)
        layer = self._measured.get(node.source) if node.is_function else None
        return bool(layer.output.statistics.non_finite) if layer and layer.output else None

    def _array(self, node: Node, port: int) -> nn.NdArray | None:
        arrays = self._arrays(node)
        return arrays[port] if arrays else None

    def _arrays(self, wanted: Node) -> list[nn.NdArray] | None:
        """A node's outputs. Freed ones are computed again, where that draws no random number."""

        def needs(node: Node) -> list[Node]:
            if node not in self._outputs:
                variables = outputs_of(node.source) if node.is_function else [node.source]
                if not all(map(has_data, variables)):
                    return [producer for producer, _ in node.inputs]
                self._outputs[node] = [variable.data for variable in variables]
            return []

        for node in inputs_first([wanted], needs):
            if node not in self._outputs:
                known = [arrays[port] for producer, port in node.inputs if (arrays := self._outputs[producer] or [])]
                whole = node.is_function and len(known) == len(node.inputs)
                self._outputs[node] = recomputed(node.source, known) if whole else None
        return self._outputs[wanted]


def _reads(node: Node, parameters: Collection[nn.Variable] | None = None) -> bool:
    """Whether it reads one of these parameters, or by default any."""
    return any(p.op == PARAMETER and (parameters is None or p.source in parameters) for p, _ in node.inputs)
