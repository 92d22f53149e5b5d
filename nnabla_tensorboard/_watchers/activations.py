"""MonitorActivations."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, ContextManager, Iterator, NamedTuple, Sequence

import nnabla as nn
from nnabla.solver import Solver

from .._graph.model import Node
from .._monitors.scheduled import NOTHING_TO_DO, ScheduledMonitor
from .._nnabla import follower
from .._nnabla.arrays import has_data, has_gradient
from .._nnabla.links import inputs_of, outputs_of
from .._nnabla.observer import CHECKS, Pass
from .._nnabla.parameters import Parameters
from .._summaries.text import literal
from .._support.notices import logger
from .._writer.base import to_step
from .._writer.listeners import Alert
from .capture import BlockObserver, why_nothing_ran
from .cards import Cards
from .finite import Culprit, FiniteCheck, examine
from .layer_probe import LayerProbe, usual_layers
from .layers import Layers
from .meter import Meter
from .process_local import ProcessLocal
from .select import Selector, select, spread
from .tags import ActivationTags, keeps_name


class _Selection(NamedTuple):
    network: Layers
    with_cards: set[Node]


class MonitorActivations(ScheduledMonitor):
    """Logs layers' outputs: a picture, a histogram, the share of dead units, and the gradient's histogram.

    Every layer also gets a row in the NNabla tab. Gradients are logged with no loss scale in them.

    Args:
        name: What its tags begin with.
        monitor: The Monitor to log to.
        outputs: The network's output Variables. With None, it is whatever runs in `capture` or goes to `add`.
        interval: It logs at index 0 and at the last index of each interval.
        parameters: Gives the layers their names, as in `to_graph_def`.
        include, exclude: Which layers get cards: a glob, a list of globs or a predicate, over the Graphs page's
            names. By default, up to 16 nonlinearities.
        check_finite: Check every function at every step, and name the first to make a NaN or infinity.

    Raises:
        ValueError: The selection matches no layer.
    """

    _TAG_ENDINGS = ActivationTags.endings()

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
        self._check: ProcessLocal[FiniteCheck] = ProcessLocal(shared=False)
        self._names: list[str] = []
        self._selection = ProcessLocal(None if outputs is None else self._select(Layers(outputs, parameters)))
        follower.install()
        keeps_name(self._output, name, "monitor")

    @property
    def layers(self) -> list[str]:
        """The names of the layers that get cards. With no `outputs`, it is empty until a network has been seen."""
        return list(self._names)

    def capture(self, index: int) -> ContextManager[None]:
        """Put this around your own forward pass, and your backward pass if you want gradients."""
        if not self._schedule.reach(index) and not self._checking:
            return NOTHING_TO_DO
        return self._capture(to_step(self.name, index))

    def add(self, index: int, outputs: Any) -> None:
        """Log the network of `outputs`, which has already run, as under auto_forward."""
        due = self._schedule.reach(index)
        if due or self._checking:
            network, step = Layers(outputs, self._parameters.value), to_step(self.name, index)
            if due:
                self._add_finished(step, self._select(network))
            if self._checking:
                self._check_finished(step, network)

    @contextlib.contextmanager
    def _capture(self, step: int) -> Iterator[None]:
        capture = (
            _Capture(self._selection_for, Cards(self.name, self._directory, step))
            if self._schedule.reach(step)
            else None
        )
        with contextlib.ExitStack() as observers:
            if self._checking:
                self._check.value = check = self._check.value or FiniteCheck(self._report_in_pass)
                check.begin_step(step)
                observers.enter_context(check.following())
            if capture:
                observers.enter_context(capture.following())
            yield
        if capture and not capture.show():
            self._warn("nothing", why_nothing_ran(step, capture.others_ran))
        if self._checking and self._check.value and self._check.value.met_dynamic_graph:
            self._warn(
                "nothing", "under auto_forward, check_finite cannot check a capture block. Use add(index, outputs)."
            )

    def _selection_for(self, roots: Sequence[nn.Variable]) -> _Selection:
        return self._selection.value or self._select(Layers.around(roots, self._parameters.value))

    def _select(self, network: Layers) -> _Selection:
        by_name = {node.name: node for node in network.of_function.values()}
        nodes = [by_name[name] for name in select(self.name, "layer", by_name, self._include, self._exclude)]
        if self._include is None:
            nodes, usual = usual_layers(nodes)
            if len(nodes) < usual:
                self._warn(
                    "subset",
                    f"{len(nodes)} of {usual} layers get cards, evenly spread. Choose with include=. "
                    "The NNabla tab shows all.",
                )
        self._names = [node.name for node in nodes]
        return _Selection(network, set(nodes))

    def _add_finished(self, step: int, selection: _Selection) -> None:
        probe, cards = LayerProbe(), Cards(self.name, self._directory, step)
        probe.add(*selection)
        for function, layer in probe.layers.items():
            probe.measure_output(function)
            probe.measure_gradient(function)
            cards.show_picture(layer)
        _show(probe, cards)
        if freed := [layer.name for layer in probe.layers.values() if layer.has_cards and not layer.output]:
            self._warn(
                "freed",
                f"{len(freed)} layers are already freed, or have not run, and are left out: "
                f"{', '.join(spread(freed, 5))}. Use capture(), or set `persistent = True` on their outputs.",
            )

    def _check_finished(self, step: int, network: Layers) -> None:
        nodes = [node for node in network.of_function.values() if node.op != "Sink"]
        arrays = [(node, False, v.data) for node in nodes for v in outputs_of(node.source) if has_data(v)]
        if follower.state.loss_scale == 1:  # A scaled gradient may overflow on purpose.
            arrays += [(node, True, v.grad) for node in nodes[::-1] for v in inputs_of(node.source) if has_gradient(v)]
        meter = Meter()
        bad: list[tuple[Node, bool]] = []
        for node, backward, array in arrays:
            meter.check(array, node.source.context, functools.partial(bad.append, (node, backward)))
        meter.finish()
        for node, backward in bad[:1]:
            self._report(examine(node.source, backward, step), node)

    def _report_in_pass(self, culprit: Culprit, roots: Sequence[nn.Variable]) -> None:
        nodes = self._selection.value.network.of_function if self._selection.value else {}
        if culprit.function not in nodes:
            nodes = Layers.around(roots, self._parameters.value).of_function
        self._report(culprit, nodes[culprit.function])

    def _report(self, culprit: Culprit, node: Node) -> None:
        self._checking = False
        text = culprit.describe(node)
        logger.warning(f"{self.name!r}: {text}")
        self._directory.writer.add_text(ActivationTags.NON_FINITE.of(self.name), literal(text), culprit.step)
        title, _, evidence = text.partition("\n")
        self._output.alert(Alert(title, evidence, culprit.step))


class _Capture(BlockObserver):
    """Measures each layer as it passes, and draws it at once, so that only one is held at a time."""

    def __init__(self, select: Callable[[Sequence[nn.Variable]], _Selection], cards: Cards) -> None:
        self.others_ran = False
        self._select, self._cards = select, cards
        self._probe = LayerProbe()

    def before_pass(self, run: Pass) -> bool:
        if not self.others_ran:
            self.others_ran = True
            self._probe.add(*self._select(run.roots))
        return True

    def before_function(self, function: Any, backward: bool) -> None:
        if backward:
            self._probe.measure_gradient(function)

    def after_function(self, function: Any, backward: bool) -> None:
        if not backward and (layer := self._probe.measure_output(function)):
            self._cards.show_picture(layer)

    def after_solver(self, solver: Solver, method: str, result: Any) -> None:
        if method in CHECKS and result:  # The script skips this update, and may try again in the block.
            self._probe.forget_gradients()

    def show(self) -> bool:
        """Whether there was anything to show."""
        saw_any = any(layer.output or layer.gradient for layer in self._probe.layers.values())
        if saw_any:
            _show(self._probe, self._cards)
        return saw_any


def _show(probe: LayerProbe, cards: Cards) -> None:
    probe.meter.finish()
    layers = list(probe.layers.values())
    if follower.state.loss_scale > 1 and any(each.gradient and each.gradient.statistics.non_finite for each in layers):
        probe.forget_gradients()  # An overflow is the scale's doing, and says nothing of the true gradient.
    for layer in layers:
        layer.gradient_factor = follower.unscaling_factor()
    cards.show_layers(layers)
