"""Chooses, from a loss's graph alone, the places where evidence is taken."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

from .._graph.model import INPUT, OUTPUT, PARAMETER, Node, inputs_first
from .._graph.roles import Roles
from .evidence import Doubled
from .select import spread

# The layers with weights, and which input those are.
_KERNEL_INPUT = {
    "Affine": 1, "BatchMatmul": 1, "Convolution": 1, "Deconvolution": 1, "DeformableConvolution": 1,
    "DepthwiseConvolution": 1, "DepthwiseDeconvolution": 1, "Embed": 1, "FusedConvolution": 1,
    "BinaryConnectAffine": 1, "BinaryConnectConvolution": 1, "BinaryWeightAffine": 1, "BinaryWeightConvolution": 1,
    "GRU": 2, "RNN": 2, "LSTM": 3,
}  # fmt: skip
RECTIFIERS = {"ReLU", "ReLU6", "FusedBatchNormalization"}
# The middle of each function's range, and the distance from it at which the slope is a tenth of its highest.
FLAT_ENDS = {"Tanh": (0.0, 0.949), "HardTanh": (0.0, 0.999), "Sigmoid": (0.5, 0.474), "HardSigmoid": (0.5, 0.499)}
_CLASS_LOSSES = {"SoftmaxCrossEntropy", "CategoricalCrossEntropy"}
_BINARY_LOSSES = {"SigmoidCrossEntropy", "BinaryCrossEntropy"}
_APPLIES_AGAIN = {"Softmax": {"SoftmaxCrossEntropy", "LogSoftmax"}, "Sigmoid": {"SigmoidCrossEntropy"}}
_KEEPS_VALUES = {"Broadcast", "Concatenate", "Identity", "Reshape", "Slice", "Split", "Stack", "Transpose"}
_KEEPS_SCALE = {*_KEEPS_VALUES, "AveragePooling", "LeakyReLU", "MaxPooling", "ReLU"}
_NORMALIZATIONS = {
    f"{kind}Normalization" for kind in ("Batch", "FusedBatch", "SyncBatch", "Group", "Instance", "Layer")
}
_MOST_DEPTHS, _MOST_USES, _MOST_FEEDS, _LONGEST_WEIGHT_PATH = 48, 4, 8, 8


class Hidden(NamedTuple):
    """A nonlinearity between two layers with weights. An unrolled loop uses the same one many times."""

    uses: list[Node]
    axis: int  # Of its units.
    kernel_before: Node
    kernel_after: Node


class Plan:
    """The places in one graph. Their number is bounded where a loop may be unrolled a thousand times."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        roles = Roles(nodes)
        self._consumers = roles.consumers
        self._functions = [node for node in nodes if node.is_function and node not in roles.gradients]
        self.parameters = [node for node in nodes if node.op == PARAMETER]
        self.inputs = [node for node in nodes if node.op == INPUT]
        self.normalized = any("Normalization" in node.op for node in self._functions)
        self.kernels = {node: kernel for node in self._functions if (kernel := _kernel_of(node))}

        self._previous: dict[Node, Node | None] = {}  # The deepest layer with weights before each function.
        self.depths: dict[Node, int] = {}
        for node in self._functions:
            earlier = (each if each in self.kernels else self._previous.get(each) for each, _ in node.inputs)
            previous = self._previous[node] = max(filter(None, earlier), key=self.depths.__getitem__, default=None)
            if node in self.kernels:
                self.depths[node] = self.depths[previous] + 1 if previous else 0

        measured = set(spread(sorted(set(self.depths.values())), _MOST_DEPTHS))
        self.flows = [node for node, depth in self.depths.items() if depth in measured]
        self.feeds = self._find_feeds()
        self.normalized_feeds = set(filter(self._is_normalized, self.feeds))
        self.hidden = self._find_hidden()
        self.losses = spread([n for n in self._functions if n.op in _CLASS_LOSSES | _BINARY_LOSSES], _MOST_FEEDS)
        self.doubled = tuple(filter(None, map(_doubled, self._functions)))
        self.output = next(node for node in nodes if node.op == OUTPUT)
        self.chance = _chance(self.output)

    def _find_feeds(self) -> dict[Node, list[Node] | None]:
        """Each first layer, and the inputs behind it, or None if the graph draws its data at random."""
        feeds: dict[Node, list[Node] | None] = {}
        for layer in spread([node for node, depth in self.depths.items() if depth == 0], _MOST_FEEDS):
            behind = list(inputs_first([layer.inputs[0][0]], lambda node: [each for each, _ in node.inputs]))
            if any(node.op.startswith("Rand") and not node.inputs for node in behind):
                feeds[layer] = None
            elif inputs := [node for node in behind if node.op == INPUT]:
                feeds[layer] = spread(inputs, _MOST_FEEDS)
        return feeds

    def _is_normalized(self, layer: Node) -> bool:
        """Whether all that reads the layer's output divides it by its own spread."""
        pending = list(self._consumers[layer])
        while pending:
            node = pending.pop()
            if node.op in _KEEPS_SCALE:
                pending += self._consumers[node]
            elif node.op not in _NORMALIZATIONS or not node.args.get("batch_stat", True):
                return False
        return True

    def _find_hidden(self) -> list[Hidden]:
        """Gates are left out, with what serves only them: to be shut or wide open is their job."""
        following: dict[Node, Node] = {}  # A layer with weights that each function leads to, not through a gate.
        on_main_path: set[Node] = set()
        for node in reversed(self._functions):
            consumers = [each for each in self._consumers[node] if each in on_main_path]
            if (consumers or not self._consumers[node]) and not self._is_gate(node):
                on_main_path.add(node)
                ahead = (each if each in self.kernels else following.get(each) for each in consumers)
                if found := next(filter(None, ahead), None):
                    following[node] = found
        groups: dict[tuple[Node, str, tuple[int, ...]], Hidden] = {}
        for node in self._functions:
            before = self._previous[node]
            if (node.op in RECTIFIERS or node.op in FLAT_ENDS) and before and node in following:
                hidden = Hidden([], _unit_axis(node, before), self.kernels[before], self.kernels[following[node]])
                groups.setdefault((hidden.kernel_before, node.op, node.shapes[0]), hidden).uses.append(node)
        return [hidden._replace(uses=spread(hidden.uses, _MOST_USES)) for hidden in groups.values()]

    def _is_gate(self, node: Node) -> bool:
        if node.op not in ("Sigmoid", "HardSigmoid"):
            return False
        pending = list(self._consumers[node])
        while pending and pending[-1].op != "Mul2":
            if (passed := pending.pop()).op in _KEEPS_VALUES:
                pending += self._consumers[passed]
        return bool(pending)


def classes_of(loss: Node) -> int | None:
    """None for a binary cross entropy."""
    scores, port = loss.inputs[0]
    return scores.shapes[port][loss.args["axis"]] if loss.op in _CLASS_LOSSES else None


def _kernel_of(node: Node) -> Node | None:
    """The parameter behind a layer's weights, which may be scaled or normalised on their way."""
    if node.op not in _KERNEL_INPUT:
        return None
    source = node.inputs[_KERNEL_INPUT[node.op]][0]
    for _ in range(_LONGEST_WEIGHT_PATH):
        if source.inputs and source.op not in _KERNEL_INPUT:
            source = source.inputs[0][0]
    # A solver takes any Variable that needs a gradient, registered or not.
    return source if source.op == PARAMETER or (source.op == INPUT and source.source.need_grad) else None


def _unit_axis(node: Node, layer: Node) -> int:
    rank = len(node.shapes[0])
    if "onvolution" in layer.op and rank == len(layer.shapes[0]) and not layer.args.get("channel_last"):
        return layer.args["base_axis"] % rank
    return rank - 1


def _behind(node: Node, through: set[str]) -> Node:
    """What makes a function's first input, looking past the functions `through`."""
    source = node.inputs[0][0]
    while source.op in through:
        source = source.inputs[0][0]
    return source


def _doubled(node: Node) -> Doubled | None:
    if not any(node.op in ops for ops in _APPLIES_AGAIN.values()):
        return None
    source = _behind(node, _KEEPS_VALUES | {"Dropout"})
    return Doubled(source.name, source.op, node.name) if node.op in _APPLIES_AGAIN.get(source.op, ()) else None


def _chance(output: Node) -> float | None:
    loss = _behind(output, _KEEPS_VALUES | {"Mean"})
    return math.log(classes_of(loss) or 1) or None if loss.op in _CLASS_LOSSES else None
