"""Measures the passes that lead to an update, and the update itself."""

from __future__ import annotations

import dataclasses
from typing import Any, Collection, Mapping, NamedTuple

import nnabla as nn
from tensorboard.compat.proto.graph_pb2 import GraphDef

from .._graph import graph_def
from .._graph.model import PARAMETER, Node
from .._nnabla.arrays import has_value, is_written
from .._nnabla.follower import Pass, training_context
from .._watchers.layer_probe import LayerProbe, MeasuredLayer, usual_layers
from .._watchers.layers import Layers
from .._watchers.meter import Meter
from .._watchers.parameter_probe import MeasuredParameter, ParameterCards, update_ratio
from .._watchers.select import Selector, matching
from .names import Names
from .stopwatch import Times

# A validation may come before the training pass, and looks the same. Past this many, forward passes go unmeasured.
_MAX_IDLE_FORWARD_PASSES = 4


class Selection(NamedTuple):
    """What gets cards."""

    include: Selector
    exclude: Selector

    def names(self, names: Collection[str]) -> list[str]:
        return matching("watch", names, self.include, self.exclude)

    def layers(self, network: Layers) -> set[Node]:
        by_name = {node.name: node for node in network.of_function.values()}
        nodes = [by_name[name] for name in self.names(by_name)]
        return set(usual_layers(nodes)[0] if self.include is None else nodes)

    def parameters(self, table: Mapping[str, nn.Variable]) -> ParameterCards:
        return ParameterCards({name: table[name] for name in self.names(table)}, self.include is None)


@dataclasses.dataclass
class Measurement:
    """All that was measured for one solver's update. It holds nothing of the live graph."""

    round: int
    solver: str
    learning_rate: float
    parameters: list[MeasuredParameter]  # Those that the solver holds, and those of the graph that no solver holds.
    order: list[str]  # The names of all parameters.
    layers: list[MeasuredLayer] = dataclasses.field(default_factory=list)
    foreign: set[str] = dataclasses.field(default_factory=set)  # The layers that another solver trains.
    graph: GraphDef | None = None
    times: Times | None = None
    opens_period: bool = False  # It is the first since the last due step.


class Passes:
    """The passes since the last update."""

    def __init__(self, names: Names) -> None:
        self.roots: dict[int, nn.Variable] = {}  # Of the backward passes: the first few, by hash.
        self.hashes: set[int] = set()  # Of those, and of the forward passes just before them.
        self.probe = LayerProbe()
        self.used = False  # By an update. The next pass begins anew.
        self._names = names
        self._networks: dict[int, Layers] = {}  # Of the backward passes that are measured.
        self._forward: list[int] = []
        self._idle = 0
        self._latest: nn.Variable | None = None

    def note(self, run: Pass) -> None:
        if not run.backward:
            self._forward = [hash(root) for root in run.roots]
            return
        (root,), self._idle = run.roots, 0
        self._latest = root
        if len(self.roots) < 2 or not run.dynamic:  # A dynamic graph that is kept alive keeps its buffers.
            self.roots.setdefault(hash(root), root)
            self.hashes.update([hash(root), *self._forward])
        if len(self.roots) > _MAX_IDLE_FORWARD_PASSES:
            self.roots.popitem()

    def prepare(self, run: Pass, selection: Selection | None, familiar: bool) -> bool:
        """Get ready to measure the layers, with cards if there is a `selection`. Returns whether there are any."""
        if run.inference or (run.backward and hash(run.roots[0]) in self._networks):
            return False
        if not run.backward:
            self._idle += 1
            if self._idle > _MAX_IDLE_FORWARD_PASSES * (1 + familiar):
                if familiar and not self._networks:  # What was measured is of a validation on the training graph.
                    self.probe = LayerProbe()
                return False
        network = self._names.network(run.roots)
        kept = {function for each in self._networks.values() for function in each.of_function}
        if run.backward:
            if _names(network) <= {name for each in self._networks.values() for name in _names(each)}:
                return False  # The same network, built again for the next of several accumulated batches.
            self._networks[hash(run.roots[0])] = network
        else:
            for function in network.of_function.keys() - kept:
                self.probe.layers.pop(function, None)
        self.probe.add(network, selection.layers(network) if selection else (), kept)
        for function in network.of_function if run.backward else ():
            self.probe.measure_output(function)  # What a forward pass that we did not see has left.
        return True

    def networks(self) -> list[Layers]:
        return list(self._networks.values()) or [self._names.network([root]) for root in self.roots.values()]

    def latest_network(self) -> Layers | None:
        return None if self._latest is None else self._names.network([self._latest])

    def add_to(self, measurement: Measurement, networks: list[Layers], others: Collection[Any], factor: float) -> None:
        """`others` are the parameters that other solvers hold."""
        self.probe.meter.finish()
        layers: dict[str, MeasuredLayer] = {}
        for network in self._networks.values():
            foreign: set[Node] = set()
            for function, node in network.of_function.items():
                weights = [producer.source for producer, _ in node.inputs if producer.op == PARAMETER]
                if any(each in others for each in weights) or (
                    not weights and any(p in foreign for p, _ in node.inputs)
                ):
                    foreign.add(node)
                if layer := self.probe.layers.get(function):
                    layer.gradient_factor = factor
                    layers.setdefault(layer.name, layer)
            measurement.foreign |= {node.name for node in foreign}
        measurement.layers = list(layers.values())
        if networks:
            measurement.graph = graph_def.encode(max(networks, key=lambda each: len(each.nodes)).nodes)


class ParameterMeasuring:
    """Begun when a solver's gradients are whole, and finished after its update."""

    def __init__(
        self, held: Mapping[str, nn.Variable], loose: Mapping[str, nn.Variable], cards: ParameterCards
    ) -> None:
        self._meter, self._context = Meter(), training_context()
        self._moving = {name: variable for name, variable in held.items() if is_written(variable.grad)}
        self._earlier: dict[str, Any] = {}
        self._measured = {
            name: cards.measure(
                self._meter, name, v, self._context, frozen=name not in self._moving, gradient=name in self._moving
            )
            for name, v in {**held, **loose}.items()
            if has_value(v.data)
        }

    def before_update(self) -> None:
        self._earlier = {name: self._meter.remember(v.data, self._context) for name, v in self._moving.items()}

    def finish(self, factor: float) -> list[MeasuredParameter]:
        changes = {
            name: self._meter.measure_change(self._moving[name].data, copy, self._context)
            for name, copy in self._earlier.items()
        }
        self._meter.finish()
        for name, each in self._measured.items():
            each.gradient_factor = factor
            if name in changes:
                each.update_ratio = update_ratio(changes[name], each.weights.norm)
        return list(self._measured.values())


def _names(network: Layers) -> set[str]:
    return {node.name for node in network.of_function.values()}
