"""MonitorActivations."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, ContextManager, Iterator

import nnabla as nn
import numpy as np

from .._graph.model import PARAMETER, Node
from .._monitors.scheduled import NOTHING_TO_DO, ScheduledMonitor
from .._nnabla.arrays import has_gradient, has_value, read
from .._nnabla.parameters import Parameters
from .._nnabla.passes import Observer, observing, why_nothing_ran
from .._summaries.text import literal
from .._support.notices import logger
from .._writer.base import to_step
from .._writer.listeners import Alert
from . import finite
from .layers import Layers
from .maps import activation_picture
from .process_local import ProcessLocal
from .select import Selector, select, spread

MAX_DEFAULT_LAYERS = 16
_NONLINEARITIES = {
    "CELU", "CReLU", "ELU", "FusedBatchNormalization", "FusedConvolution", "GELU", "HardSigmoid", "HardTanh",
    "LeakyReLU", "LogSigmoid", "Mish", "PReLU", "ReLU", "ReLU6", "SELU", "Sigmoid", "SoftPlus", "SoftSign",
    "Softmax", "Swish", "Tanh", "TanhShrink",
}  # fmt: skip


class MonitorActivations(ScheduledMonitor):
    """Logs layers' outputs: a picture, a histogram, the share of dead units, and the gradient's histogram.

    Args:
        outputs: The network's output Variables. With None, it is whatever runs in `capture` or goes to `add`.
        parameters: Gives the layers their names, as in `to_graph_def`.
        include, exclude: A glob, a list of globs or a predicate, over the Graphs page's names. By default,
            up to 16 nonlinearities are logged.
        check_finite: Check every function at every step, and name the first to make a NaN or infinity.
    """

    _TAG_ENDINGS = "/((maps|values|dead|grad)/.+|first non-finite value)"

    def __init__(
        self,
        name: str,
        monitor: Any,
        outputs: Any = None,
        interval: int = 1000,
        *,
        parameters: Parameters = None,
        include: Selector = None,
        exclude: Selector = None,
        check_finite: bool = False,
    ) -> None:
        super().__init__(name, monitor, interval)
        self._parameters = ProcessLocal(parameters)
        self._include, self._exclude = include, exclude
        self._checking = check_finite
        self._unset_gradients: ProcessLocal[set[nn.Variable]] = ProcessLocal()
        self._names: list[str] = []
        self._selection = ProcessLocal(None if outputs is None else self._select(Layers(outputs, parameters)))

    @property
    def layers(self) -> list[str]:
        """The selected layers' names. With no `outputs`, it is empty until a network has been seen."""
        return list(self._names)

    def capture(self, index: int) -> ContextManager[None]:
        """Put this around your own forward pass, and your backward pass if you want gradients."""
        if not self._reach(index) and not self._checking:
            return NOTHING_TO_DO
        return self._capture(index)

    def add(self, index: int, outputs: Any) -> None:
        """Log a network that has already run, as under auto_forward."""
        due = self._reach(index)
        if due or self._checking:
            network = Layers(outputs, self._parameters.value)
            if due:
                self._add_selection(index, self._select(network))
            if self._checking:
                self._check(index, network)

    @contextlib.contextmanager
    def _capture(self, index: int) -> Iterator[None]:
        capture = _Capture(self, to_step(self.name, index)) if self._reach(index) else None
        with contextlib.ExitStack() as observers:
            if self._checking:
                self._unset_gradients.value = unset = self._unset_gradients.value or set()
                report = functools.partial(self._report_function, index)
                observers.enter_context(observing(finite.FiniteCheck(report, unset)))
            if capture:
                observers.enter_context(observing(capture))
            yield
        if capture and not capture.done:
            self._warn("nothing", why_nothing_ran(index, capture.others_ran))

    def _select(self, network: Layers) -> _Selection:
        nodes = {node.name: node for node in network.of_function.values()}
        names = select(self.name, "layer", nodes, self._include, self._exclude)
        if self._include is None:
            weighted = [name for name in names if any(p.op == PARAMETER for p, _ in nodes[name].inputs)]
            usual = [name for name in names if nodes[name].op in _NONLINEARITIES] or weighted or names
            names = spread(usual, MAX_DEFAULT_LAYERS)
            if len(names) < len(usual):
                self._warn(
                    "subset", f"logging {len(names)} of {len(usual)} layers, evenly spread. Choose with include=."
                )
        self._names = names
        return _Selection(network, [nodes[name] for name in names])

    def _add_selection(self, index: int, selection: _Selection) -> None:
        freed = []
        for function, (layer, axis) in selection.layers.items():
            output = function.outputs[0]
            if has_value(output.data):
                self._add_output(index, layer, output, axis)
            else:
                freed.append(layer)
            self._add_gradient(index, layer, output)
        if freed:
            self._warn(
                "freed",
                f"{len(freed)} layers are already freed, or have not run, and are left out: "
                f"{', '.join(spread(freed, 5))}. Use capture(), or set `persistent = True` on their outputs.",
            )

    def _add_output(self, index: int, layer: str, output: nn.Variable, channel_axis: int) -> None:
        values, writer = read(layer, output), self._directory.writer
        writer.add_histogram(f"{self.name}/values/{layer}", values, index)
        if values.size:
            picture = activation_picture(values, channel_axis)
            writer.add_image(f"{self.name}/maps/{layer}", picture, index, dataformats="HWC")
            self._add_detail(f"{self.name}/dead/{layer}", _dead_share(values, channel_axis), index)

    def _add_gradient(self, index: int, layer: str, output: nn.Variable) -> None:
        if has_gradient(output):
            self._directory.writer.add_histogram(f"{self.name}/grad/{layer}", output.grad, index)

    def _check(self, index: int, network: Layers) -> None:
        nodes = list(network.of_function.values())
        for node in nodes:
            if not all(finite.is_finite(variable.data) for variable in node.source.outputs):
                return self._report(index, node, backward=False)
        for node in reversed(nodes):
            if not all(finite.is_finite(v.grad) for v in node.source.inputs if has_gradient(v)):
                return self._report(index, node, backward=True)

    def _report_function(self, index: int, function: Any, backward: bool) -> None:
        known = self._selection.value.network.of_function if self._selection.value else {}
        nodes = known if function in known else Layers.around(function, self._parameters.value).of_function
        self._report(index, nodes[function], backward)

    def _report(self, index: int, node: Node, backward: bool) -> None:
        self._checking = False
        text = finite.describe(node, index, backward)
        logger.warning(f"{self.name!r}: {text}")
        self._directory.writer.add_text(f"{self.name}/first non-finite value", literal(text), index)
        title, _, evidence = text.partition("\n")
        self._output.alert(Alert(title, evidence, index))


class _Selection:
    def __init__(self, network: Layers, nodes: list[Node]) -> None:
        axes = network.channel_axes()
        self.network = network
        self.layers = {node.source: (node.name, axes[node]) for node in nodes}


class _Capture(Observer):
    """Logs each layer as it passes, so that only one is held at a time."""

    def __init__(self, monitor: MonitorActivations, index: int) -> None:
        self._monitor = monitor
        self._index = index
        self._selection = monitor._selection.value
        self.done: set[tuple[str, bool]] = set()
        self.others_ran = False

    def before(self, function: Any, backward: bool) -> None:
        self.others_ran = True
        if self._selection is None:
            self._selection = self._monitor._select(Layers.around(function, self._monitor._parameters.value))
        if backward and (layer := self._first_sight(function, backward)):
            self._monitor._add_gradient(self._index, layer[0], function.outputs[0])

    def after(self, function: Any, backward: bool) -> None:
        if not backward and (layer := self._first_sight(function, backward)):
            self._monitor._add_output(self._index, layer[0], function.outputs[0], layer[1])

    def _first_sight(self, function: Any, backward: bool) -> tuple[str, int] | None:
        layer = self._selection.layers.get(function) if self._selection else None
        if layer is None or (layer[0], backward) in self.done:
            return None
        self.done.add((layer[0], backward))
        return layer


def _dead_share(values: np.ndarray, channel_axis: int) -> float:
    """The share of channels or features that are zero for every sample and at every position."""
    units = np.moveaxis(np.atleast_2d(values), channel_axis, 0)
    return 1 - float(units.any(axis=tuple(range(1, units.ndim))).mean())
