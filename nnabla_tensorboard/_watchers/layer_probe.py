"""Measures layers' outputs and gradients as their functions run, before NNabla frees them."""

from __future__ import annotations

import dataclasses
from typing import Any, Collection, Sequence

import nnabla as nn
import numpy as np

from .._graph.model import PARAMETER, Node
from .._nnabla.arrays import has_data, has_gradient
from .._nnabla.links import outputs_of
from .._summaries.layer_records import Measures
from .layers import Layers
from .maps import activation_crop
from .meter import Meter, Reading, Request, Saturation
from .select import spread

MAX_DEFAULT_LAYERS = 16
_MAX_UNNAMED = 20_000  # Beyond this, a validation is running.
NONLINEARITIES = {
    "CELU", "CReLU", "ELU", "FusedBatchNormalization", "FusedConvolution", "GELU", "HardSigmoid", "HardTanh",
    "LeakyReLU", "LogSigmoid", "Mish", "PReLU", "ReLU", "ReLU6", "SELU", "Sigmoid", "SoftPlus", "SoftSign",
    "Softmax", "Swish", "Tanh", "TanhShrink",
}  # fmt: skip
# Within 1% of either end of the function's range.
SATURATIONS = {
    "HardSigmoid": Saturation(0.5, 0.49),
    "HardTanh": Saturation(0, 0.98),
    "Sigmoid": Saturation(0.5, 0.49),
    "SoftSign": Saturation(0, 0.98),
    "Tanh": Saturation(0, 0.98),
}


@dataclasses.dataclass(eq=False)
class MeasuredLayer:
    """One layer at one step. It holds nothing of the live graph."""

    name: str
    op: str
    shape: tuple[int, ...]
    parameters: tuple[str, ...]
    channel_axis: int
    has_cards: bool
    output: Reading | None = None
    gradient: Reading | None = None
    gradient_factor: float = 1.0  # Takes the loss scale out of `gradient`.

    def measures(self) -> Measures:
        norm = self.gradient.norm * abs(self.gradient_factor) if self.gradient else None
        if self.output is None:
            return Measures(gradient_norm=norm)
        low, high, mean, deviation, _, non_finite = self.output.statistics
        dead, saturated = _share(self.output.dead), _share(self.output.saturated)
        return Measures(mean, deviation, low, high, non_finite, dead, saturated, norm)


class LayerProbe:
    """Measures each function that it has been told of, once in each direction."""

    def __init__(self) -> None:
        self.meter = Meter()
        self.layers: dict[Any, MeasuredLayer] = {}  # By function, in the network's order.
        self._unnamed: dict[int, Reading] = {}  # By the function's hash, which keeps no graph alive.
        self._unnamed_count = 0

    def add(self, network: Layers, with_cards: Collection[Node], unchanged: Collection[Any] = ()) -> None:
        """A known function keeps what was measured, and takes its name in this network unless it is `unchanged`."""
        axes = network.channel_axes
        for function, node in network.of_function.items():
            if function not in unchanged and node.op != "Sink":  # A sink's output is never written.
                used = tuple(dict.fromkeys(each.label for each, _ in node.inputs if each.op == PARAMETER))
                layer = MeasuredLayer(node.name, node.op, node.shapes[0], used, axes[node], node in with_cards)
                known = self.layers.pop(function, None)
                if known and known.output:
                    layer.output, layer.gradient, layer.has_cards = known.output, known.gradient, known.has_cards
                self.layers[function] = layer

    def measure_output(self, function: Any) -> MeasuredLayer | None:
        """Returns the layer if it was measured now."""
        layer = self.layers.get(function)
        if layer is None or layer.output:
            return None
        output = outputs_of(function)[0]
        if not has_data(output):
            layer.output = self._unnamed.get(hash(function))
            return None
        request = Request(
            histogram=layer.has_cards,
            unit_axis=layer.channel_axis if layer.has_cards or layer.op in NONLINEARITIES else None,
            saturation=SATURATIONS.get(layer.op),
            crop=activation_crop(output.shape, layer.channel_axis) if layer.has_cards else None,
        )
        layer.output = self.meter.measure(output.data, function.context, request)
        return layer

    def measure_unnamed(self, output: nn.Variable) -> None:
        """For a dynamic graph, which frees most outputs before its end, and with it the layers' names, is known."""
        self._unnamed_count += 1
        if self._unnamed_count > _MAX_UNNAMED:
            self._unnamed.clear()  # A new function may get an old one's hash.
        elif (function := output.parent) is not None and has_data(output):
            self._unnamed[hash(function)] = self.meter.measure(output.data, function.context)

    def measure_gradient(self, function: Any) -> None:
        layer = self.layers.get(function)
        if layer and not layer.gradient and has_gradient(output := outputs_of(function)[0]):
            layer.gradient = self.meter.measure(output.grad, function.context, Request(histogram=layer.has_cards))

    def forget_gradients(self) -> None:
        for layer in self.layers.values():
            layer.gradient = None


def usual_layers(nodes: Sequence[Node]) -> tuple[list[Node], int]:
    """Those that get cards when the user names none, and how many there were to choose from."""
    weighted = [node for node in nodes if any(producer.op == PARAMETER for producer, _ in node.inputs)]
    usual = [node for node in nodes if node.op in NONLINEARITIES] or weighted or nodes
    return spread(usual, MAX_DEFAULT_LAYERS), len(usual)


def _share(units: np.ndarray | None) -> float | None:
    return None if units is None else float(units.mean())
