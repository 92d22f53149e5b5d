"""Measures parameters: their weights, their gradients, and how far they move."""

from __future__ import annotations

import dataclasses
from typing import Mapping

import nnabla as nn

from .._summaries.layer_records import Measures
from .maps import filter_crop
from .meter import Meter, Reading, Request
from .select import spread

MAX_DEFAULT_PARAMETERS = 40


@dataclasses.dataclass(eq=False)
class MeasuredParameter:
    """One parameter at one step. It holds no Variable."""

    name: str
    shape: tuple[int, ...]
    frozen: bool
    has_cards: bool
    weights: Reading
    filter_axis: int | None = None  # The axis of its input channels, if it is pictured.
    gradient: Reading | None = None
    gradient_factor: float = 1.0  # Takes the loss scale out of `gradient`.
    update_ratio: float | None = None

    @property
    def gradient_norm(self) -> float | None:
        return self.gradient.norm * abs(self.gradient_factor) if self.gradient else None

    def measures(self) -> Measures:
        low, high, mean, deviation, _, non_finite = self.weights.statistics
        return Measures(
            mean, deviation, low, high, non_finite, None, None, self.gradient_norm, self.update_ratio, self.frozen
        )


class ParameterCards:
    """Which of the `selected` parameters get cards, and which one is pictured."""

    def __init__(self, selected: Mapping[str, nn.Variable], limited: bool, channel_last: bool | None = None) -> None:
        self.names = set(selected)
        if limited and len(selected) > MAX_DEFAULT_PARAMETERS:
            # Kernels and matrices tell more than the biases and statistics that outnumber them.
            matrices = spread([name for name in selected if _is_matrix(selected[name])], MAX_DEFAULT_PARAMETERS)
            others = [name for name in selected if not _is_matrix(selected[name])]
            self.names = {*matrices, *spread(others, MAX_DEFAULT_PARAMETERS - len(matrices))}
        kernels = (name for name, v in selected.items() if v.ndim == 4 and v.shape[0] > 1 and _is_matrix(v))
        self._pictured = next(kernels, None)
        self._channel_last = channel_last

    def measure(
        self, meter: Meter, name: str, variable: nn.Variable, context: nn.Context, *, frozen: bool, gradient: bool
    ) -> MeasuredParameter:
        shape, has_cards, axis = variable.shape, name in self.names, None
        if name == self._pictured:
            # A parameter does not know its function: NNabla gives the graph an unlinked twin.
            looks_last = shape[1] == shape[2] != shape[3]
            axis = -1 if (looks_last if self._channel_last is None else self._channel_last) else 1
        request = Request(histogram=has_cards, crop=filter_crop(shape, axis) if axis else None)
        measured = MeasuredParameter(
            name, shape, frozen, has_cards, meter.measure(variable.data, context, request), axis
        )
        if gradient:
            measured.gradient = meter.measure(variable.grad, context, Request(histogram=has_cards))
        return measured


def update_ratio(change: Reading, earlier_norm: float, steps: int = 1) -> float | None:
    """Weights that were all zero, as a new bias is, have none."""
    return change.norm / earlier_norm / steps if earlier_norm else None


def _is_matrix(variable: nn.Variable) -> bool:
    return sum(size > 1 for size in variable.shape) > 1
