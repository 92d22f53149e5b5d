"""Takes evidence in one backward pass.

All of it can be had there: NNabla keeps what a gradient needs, which is a layer's input, a nonlinearity's output and
the labels. So a validation pass never gets in, and a dynamic graph, whose forward pass calls no hooks, needs nothing
of its own.
"""

from __future__ import annotations

import math
import zlib
from typing import Any, Container

import nnabla as nn
import numpy as np

from .._graph.model import Node
from .._nnabla.arrays import has_data, has_gradient
from .._nnabla.links import inputs_of, losses_of, outputs_of
from .evidence import Feed, Flow, Labels, Units
from .evidence_plan import FLAT_ENDS, Hidden, Plan, classes_of
from .evidence_reader import Reader

_MOST_CLASSES_LISTED = 256
_REARRANGES = {"Identity", "Reshape", "Transpose"}


def loss_of(root: nn.Variable, reader: Reader) -> float | None:
    terms = losses_of(root)
    return sum(reader.mean(term.data) for term in terms) if all(map(has_data, terms)) else None


class PassEvidence:
    """Make it as a backward pass begins, and call `before` with each of its functions."""

    def __init__(self, root: nn.Variable, plan: Plan, reader: Reader) -> None:
        self.root, self.plan, self._reader = root, plan, reader
        self.loss = loss_of(root, reader)
        self.feeds = [self._feed(layer, inputs) for layer, inputs in plan.feeds.items()]
        self.flows: list[Flow] = []
        self.labels: list[Labels] = []
        self._active: dict[Node, list[np.ndarray]] = {}
        self._saturated: dict[Node, list[float]] = {}
        for hidden in plan.hidden:
            self._measure_units(hidden)
        self._flows_at = {node.source: node for node in plan.flows}
        self._losses_at = {node.source: node for node in plan.losses}

    def before(self, function: Any) -> None:
        if node := self._losses_at.get(function):
            self._measure_labels(node)
        elif node := self._flows_at.get(function):
            self._measure_flow(node)

    def units(self, held: Container[nn.Variable]) -> list[Units]:
        """Of the network whose parameters are `held`. A generator's last tanh is its output, and may be saturated."""
        found = []
        for hidden in self.plan.hidden:
            first = hidden.uses[0]
            samples = math.prod(first.shapes[0]) // first.shapes[0][hidden.axis]
            if hidden.kernel_before.source in held:
                if active := self._active.get(first):
                    found.append(Units(first.name, samples * len(active), active=np.any(active, axis=0)))
                elif (shares := self._saturated.get(first)) and hidden.kernel_after.source in held:
                    found.append(Units(first.name, samples * len(shares), saturated=sum(shares) / len(shares)))
        return found

    def _feed(self, layer: Node, inputs: list[Node] | None) -> Feed:
        variable = inputs_of(layer.source)[0]
        kernel, normalized = self.plan.kernels[layer].name, layer in self.plan.normalized_feeds
        feed = Feed(layer.name, kernel, variable.shape, layer.op == "Embed", normalized=normalized)
        # NNabla frees the input of PF.lstm and its kin, which is mostly a transposed batch.
        while not has_data(variable) and variable.parent and variable.parent.info.type_name in _REARRANGES:
            variable = inputs_of(variable.parent)[0]
        if has_data(variable):
            found = self._reader.statistics(variable.data)
            feed = feed._replace(low=found.low, high=found.high, size=found.norm / math.sqrt(variable.size))
        if not inputs or not all(has_data(node.source) for node in inputs):
            return feed
        rows = [self._reader.first_rows(node.source.data) for node in inputs]
        # With nothing but this input and the labels, it is the batch, even if it has never been filled.
        is_batch = any((each != each[:1]).any() for each in rows) or len(self.plan.inputs) + len(self.plan.feeds) <= 3
        # A sample may miss all of a sparse input, and the first rows may be padding.
        parts = [*rows, *(self._reader.sample(node.source.data) for node in inputs)]
        return feed._replace(fingerprint=zlib.crc32(b"".join(each.tobytes() for each in parts)), is_batch=is_batch)

    def _measure_units(self, hidden: Hidden) -> None:
        for node in hidden.uses:
            output = outputs_of(node.source)[0]
            if not output.need_grad or not has_data(output):
                continue
            if node.op in FLAT_ENDS:
                middle, distance = FLAT_ENDS[node.op]
                share = np.mean(np.abs(self._reader.sample(output.data) - middle) > distance)
                self._saturated.setdefault(hidden.uses[0], []).append(float(share))
            else:
                active = self._reader.active_units(output.data, hidden.axis)
                self._active.setdefault(hidden.uses[0], []).append(active)

    def _measure_flow(self, node: Node) -> None:
        norms = [self._reader.norm(each.grad) for each in outputs_of(node.source) if has_gradient(each)]
        if norms:
            kernel, depth = self.plan.kernels[node].name, self.plan.depths[node]
            self.flows.append(Flow(node.name, kernel, depth, math.hypot(*norms), node.op in ("RNN", "GRU", "LSTM")))

    def _measure_labels(self, node: Node) -> None:
        labels, output, classes = inputs_of(node.source)[1], outputs_of(node.source)[0], classes_of(node)
        if not has_data(labels) or not has_gradient(output):
            return
        values = self._reader.sample(labels.data)
        if labels.size == output.size:
            values = values[self._reader.sample(output.grad) != 0]  # A mask may hide a label such as 255.
        values = values[np.isfinite(values)]
        if values.size:
            listed = classes is not None and classes <= _MOST_CLASSES_LISTED
            found = np.unique(values if listed else [values.min(), values.max()], return_counts=True)
            self.labels.append(Labels(node.name, classes, *found))
