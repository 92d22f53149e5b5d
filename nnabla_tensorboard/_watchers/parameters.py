"""MonitorParameters."""

from __future__ import annotations

from typing import Any, NamedTuple

import nnabla as nn

from .._monitors.scheduled import ScheduledMonitor
from .._nnabla import follower
from .._nnabla.arrays import has_data, has_gradient
from .._nnabla.follower import training_context
from .._nnabla.parameters import Parameters, named_parameters
from .._writer.base import to_step
from .cards import Cards
from .meter import Meter, Reading
from .parameter_probe import MeasuredParameter, ParameterCards, update_ratio
from .process_local import ProcessLocal
from .select import Selector, select
from .tags import ParameterTags, keeps_name


class _Earlier(NamedTuple):
    step: int
    weights: dict[str, tuple[Any, Reading]]  # A copy, and what was measured of it.


class MonitorParameters(ScheduledMonitor):
    """Logs weights and gradients: histograms, gradient norms, update ratios, and the first filters.

    Every parameter also gets a row in the NNabla tab. Gradients are logged with no loss scale in them.

    Args:
        name: What its tags begin with.
        monitor: The Monitor to log to.
        interval: It logs at index 0 and at the last index of each interval.
        parameters: A dict or an nn.Module. By default, the parameter scope in which the monitor is made.
        include, exclude: Which parameters get cards: a glob, a list of globs or a predicate, over their names.
            With no `include`, a large model gets 40, evenly spread.
        channel_last: The layout of the first filters. By default their shape decides, which fails for 3×3×3.

    Raises:
        ValueError: The selection matches no parameter.
    """

    _TAG_ENDINGS = ParameterTags.endings()

    def __init__(
        self,
        name: str,
        monitor: Any,
        interval: int = 100,
        *,
        parameters: Parameters = None,
        include: Selector = None,
        exclude: Selector = None,
        channel_last: bool | None = None,
    ) -> None:
        super().__init__(name, monitor, interval)
        self._parameters = ProcessLocal(parameters)
        self._scope = ProcessLocal(nn.parameter.current_scope)
        self._include, self._exclude = include, exclude
        self._channel_last = channel_last
        self._earlier: ProcessLocal[_Earlier] = ProcessLocal()
        follower.install()  # It notes the loss scale.
        keeps_name(self._output, name, "monitor")
        if found := self._all():  # Many scripts make their monitors before their network.
            self._select(found)

    def add(self, index: int) -> None:
        """Call it at every step, after `backward()` and before the next `zero_grad()`."""
        if self._schedule.reach(index):
            self._add_now(to_step(self.name, index))
        elif not (index + 2) % self._schedule.interval:
            meter = Meter()
            self._remember(index, meter, self._all(), {})
            meter.finish()

    def _all(self) -> dict[str, nn.Variable]:
        with nn.parameter_scope("", self._scope.value):
            return named_parameters(self._parameters.value)

    def _select(self, found: dict[str, nn.Variable]) -> tuple[list[str], ParameterCards]:
        """All that the selection matches, and those of them that get cards."""
        if not found:
            raise ValueError(f"{self.name!r}: there are no parameters. For an nn.Module, pass parameters=module.")
        names = select(self.name, "parameter", found, self._include, self._exclude)
        cards = ParameterCards({name: found[name] for name in names}, self._include is None, self._channel_last)
        if len(cards.names) < len(names):
            self._warn(
                "subset",
                f'{len(cards.names)} of {len(names)} parameters get cards, evenly spread. include="*" gives all of '
                "them cards. The NNabla tab shows all.",
            )
        return names, cards

    def _add_now(self, step: int) -> None:
        found, meter, context = self._all(), Meter(), training_context()
        matched, cards = self._select(found)
        found = {name: variable for name, variable in found.items() if has_data(variable)}
        measured = {
            name: cards.measure(meter, name, v, context, frozen=not v.need_grad, gradient=has_gradient(v))
            for name, v in found.items()
        }
        then, earlier = self._earlier.value or (step, {})
        changes = {
            name: (meter.measure_change(found[name].data, copy, context), reading)
            for name, (copy, reading) in earlier.items()
            if then < step and name in found and found[name].shape == copy.shape
        }
        self._remember(step, meter, found, measured)
        meter.finish()
        for name, (change, reading) in changes.items():
            measured[name].update_ratio = update_ratio(change, reading.norm, step - then)
        _unscale(found, measured)
        shown = Cards(self.name, self._directory, step)
        shown.show_total_norm(measured[name] for name in matched if name in measured)
        shown.show_parameters(list(measured.values()))

    def _remember(
        self, index: int, meter: Meter, found: dict[str, nn.Variable], measured: dict[str, MeasuredParameter]
    ) -> None:
        context, weights = training_context(), {}
        for name, variable in found.items():
            if variable.need_grad and has_data(variable):
                reading = measured[name].weights if name in measured else meter.measure(variable.data, context)
                weights[name] = meter.remember(variable.data, context), reading
        self._earlier.value = _Earlier(index, weights)


def _unscale(found: dict[str, nn.Variable], measured: dict[str, MeasuredParameter]) -> None:
    """Takes the loss scale out of the gradients from which no solver has taken it yet."""
    if follower.state.loss_scale == 1:
        return
    done = {variable for solver in follower.state.rescaled for variable in solver.get_parameters().values()}
    scaled = [each for name, each in measured.items() if each.gradient and found[name] not in done]
    overflowed = any(each.gradient and each.gradient.statistics.non_finite for each in scaled)
    for each in scaled:
        each.gradient_factor = 1 / follower.state.loss_scale
        if overflowed:  # The scale's doing, which says nothing of the true gradient.
            each.gradient = None
