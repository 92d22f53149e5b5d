"""Writes what `watch` has measured, one step at a time."""

from __future__ import annotations

from typing import Sequence

from tensorboard.compat.proto.graph_pb2 import GraphDef

from .._monitors.directory import MonitorDirectory
from .._summaries.text import literal
from .._support.notices import logger
from .._watchers.cards import Cards
from .._watchers.layer_probe import MeasuredLayer
from .._watchers.origin import Origin
from .._watchers.tags import ActivationTags, ParameterTags, RateTags, TimeTags, keeps_name
from .._writer.listeners import Alert
from .measurement import Measurement
from .selection import Selection

TIME = "time"


class Report:
    def __init__(self, directory: MonitorDirectory, first_step: int, selection: Selection) -> None:
        self.directory = directory
        self._output = output = directory.output
        self._selection = selection
        self._parameters, self._activations = (
            name if keeps_name(output, name, "watch") else f"{name} (watch)" for name in ("parameters", "activations")
        )
        self._drawn: set[str] = set()  # The names of all nodes so far.
        self._main_solver: str | None = None  # Its graph is the run's default.
        self._last_step = -1
        self._has_cards = False
        self._owners = [
            output.own(self._parameters, ParameterTags.endings()),
            output.own(self._parameters, RateTags.endings()),
            output.own(self._activations, ActivationTags.endings()),
            output.own(TIME, TimeTags.endings()),
        ]
        self._reach(first_step)

    def _reach(self, step: int) -> None:
        """From the first step on, our tags replace an earlier run's."""
        for owner in self._owners:
            owner.reach(step)

    def write(self, step: int, measurements: Sequence[Measurement], several: bool, rounds_per_step: float) -> None:
        """`several` says whether the script has several solvers."""
        if step <= self._last_step:  # The script's index has fallen behind our count. History would cut the curves.
            return
        self._last_step = step
        self._reach(step)
        self._draw(measurements)
        cards = Cards(self._parameters, self.directory, step)
        # A parameter's own solver knows its gradient. To the others it is frozen.
        found = {each.name: each for one in measurements for each in one.parameters}
        found.update({each.name: each for one in measurements[::-1] for each in one.parameters if not each.frozen})
        parameters = [found[name] for name in measurements[-1].order if name in found]
        cards.show_parameters(parameters)
        times = next((one.times for one in measurements if one.times), None)
        if any(one.opens_period for one in measurements):  # A solver that comes late has only a part of the norm.
            cards.show_total_norm(found[name] for name in self._selection.names(found))
        layers = _merged_layers(measurements)
        Cards(self._activations, self.directory, step).show_layers(layers)
        for solver, rate in {one.solver: one.learning_rate for one in measurements}.items():
            tag = (
                RateTags.EACH_SOLVER.of(self._parameters, solver)
                if several
                else RateTags.ONLY_SOLVER.of(self._parameters)
            )
            self._output.write_scalar(tag, rate, step, detail=True)
        for part, seconds in zip(TimeTags, times or ()):
            self._output.write_scalar(part.of(TIME), seconds * rounds_per_step, step, detail=True)
        self._has_cards |= any(each.has_cards for each in parameters) or any(each.has_cards for each in layers)
        if not self._has_cards:
            names = [each.name for each in parameters[:2]] + [each.name for each in layers[:2]]
            self._output.notices.warn_once(
                "watch selection",
                f"watch: include={self._selection.include!r}, exclude={self._selection.exclude!r} leaves no parameter "
                f"or layer with cards. Their names are like {', '.join(names)}.",
            )

    def write_non_finite(self, step: int, origin: Origin, told: bool) -> None:
        """`told` says that the findings tell the user."""
        title = f"Step {step}: {origin.sentence}"
        text = f"{title}\n{origin.evidence}".rstrip()
        self.directory.writer.add_text(ActivationTags.NON_FINITE.of(self._activations), literal(text), step)
        if not told:
            logger.warning(f"watch: {text}")
            self._output.alert(Alert(title, origin.evidence, step))

    def _draw(self, measurements: Sequence[Measurement]) -> None:
        """A graph is written when it has a node that none before had, as when a network grows."""
        graphs: dict[str, GraphDef] = {one.solver: one.graph for one in measurements if one.graph}
        if graphs and self._main_solver not in graphs and any(one.opens_period for one in measurements):
            self._main_solver = max(graphs, key=lambda solver: sum(n.op == "Parameter" for n in graphs[solver].node))
        for solver in sorted(graphs, key=lambda solver: solver != self._main_solver):
            names = {node.name for node in graphs[solver].node}
            if not names <= self._drawn:
                self._drawn |= names
                self._output.write_graph(graphs[solver], None if solver == self._main_solver else f"graph/{solver}")


def _merged_layers(measurements: Sequence[Measurement]) -> list[MeasuredLayer]:
    """A GAN's discriminator runs in both networks' passes. Those that train it count."""
    layers = {layer.name: layer for one in measurements for layer in one.layers}
    for one in reversed(measurements):
        layers.update({layer.name: layer for layer in one.layers if layer.name not in one.foreign})
    return list(layers.values())
