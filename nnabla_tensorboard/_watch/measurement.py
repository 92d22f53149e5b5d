"""Measures one solver's update, with the passes that led to it."""

from __future__ import annotations

import dataclasses
from typing import Any

from tensorboard.compat.proto.graph_pb2 import GraphDef

from .._nnabla import follower
from .._nnabla.arrays import has_data, is_written
from .._watchers.layer_probe import MeasuredLayer
from .._watchers.meter import Meter
from .._watchers.parameter_probe import MeasuredParameter, update_ratio
from .names import Names
from .passes import Passes
from .selection import Selection
from .solvers import Track, Tracks
from .stopwatch import Times


@dataclasses.dataclass
class Measurement:
    """It holds nothing of the live graph."""

    round: int
    solver: str
    learning_rate: float
    parameters: list[MeasuredParameter]  # Those that the solver holds, and those of the graph that no solver holds.
    order: list[str]  # The names of all parameters.
    layers: list[MeasuredLayer]
    foreign: set[str]  # The layers that another solver trains.
    graph: GraphDef | None
    opens_period: bool = False  # It is the first since the last due step.
    times: Times | None = None


class UpdateProbe:
    """Made when the solver's gradients are whole, and finished after its update."""

    def __init__(self, track: Track, tracks: Tracks, passes: Passes, names: Names, selection: Selection) -> None:
        self._solver, self._passes = track.solver, passes
        self._meter, self._context = Meter(), follower.training_context()
        self._rescaled = follower.state.rescaled.get(track.solver, 1.0)
        self._networks, self._table = passes.networks(), names.table()
        self._others = tracks.held_by_others(track, self._table.values())
        self._moving = {name: v for name, v in track.parameters.items() if is_written(v.grad)}
        self._earlier: dict[str, Any] = {}
        used = {node.label: node.source for network in self._networks for node in network.parameters}
        # What a solver holds, and this step has not used, is idle and not frozen.
        frozen = {name for name, v in used.items() if name not in track.parameters or not v.need_grad}
        cards = selection.parameters(self._table)
        self._measured = {
            name: cards.measure(
                self._meter,
                name,
                variable,
                self._context,
                frozen=name in frozen and name not in self._moving,
                gradient=name in self._moving,
            )
            for name, variable in {**used, **track.parameters}.items()
            if has_data(variable) and variable not in self._others
        }

    def before_update(self) -> None:
        self._earlier = {name: self._meter.remember(v.data, self._context) for name, v in self._moving.items()}

    def finish(self, round_: int, solver_name: str) -> Measurement:
        changes = {
            name: self._meter.measure_change(self._moving[name].data, copy, self._context)
            for name, copy in self._earlier.items()
        }
        self._meter.finish()
        factor = follower.unscaling_factor(self._solver)
        for name, each in self._measured.items():
            each.gradient_factor = factor / self._rescaled if self._rescaled else 1.0
            if name in changes:
                each.update_ratio = update_ratio(changes[name], each.weights.norm)
        layers, foreign = self._passes.layers(self._others)
        for layer in layers:
            layer.gradient_factor = factor
        largest = max(self._networks, key=lambda network: len(network.nodes), default=None)
        graph = largest.graph if largest else None
        parameters, rate = list(self._measured.values()), self._solver.learning_rate()
        return Measurement(round_, solver_name, rate, parameters, list(self._table), layers, foreign, graph)
