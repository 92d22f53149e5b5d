"""Finds the first function that makes a NaN or an infinity."""

from __future__ import annotations

from typing import Any, Callable

import nnabla as nn
import numpy as np

from .._graph.model import Node
from .._nnabla.arrays import has_gradient, has_value, read
from .._nnabla.passes import Observer


class FiniteCheck(Observer):
    """Calls `report(function, backward)` for the first such function, while its inputs can still be read."""

    def __init__(self, report: Callable[[Any, bool], None], unset: set[nn.Variable]) -> None:
        self._report: Callable[[Any, bool], None] | None = report
        self._unset = unset  # Leaves whose gradient nobody zeroes: NNabla adds to whatever the memory held.

    def before(self, function: Any, backward: bool) -> None:
        if backward:
            for variable in function.inputs:
                if variable.need_grad and variable.parent is None:
                    if variable.grad.zeroing:
                        self._unset.discard(variable)
                    elif not has_value(variable.grad):
                        self._unset.add(variable)

    def after(self, function: Any, backward: bool) -> None:
        if self._report is None:
            return
        if backward:
            made = [v.grad for v in function.inputs if has_gradient(v) and v not in self._unset]
        else:
            made = [variable.data for variable in function.outputs]
        if not all(map(is_finite, made)):
            report, self._report = self._report, None
            report(function, backward)


def is_finite(array: nn.NdArray) -> bool:
    return not has_value(array) or bool(np.isfinite(read("check_finite", array)).all())


def describe(node: Node, index: int, backward: bool) -> str:
    function = node.source
    direction = "backward" if backward else "forward"
    lines = [f"Step {index}: the first NaN or infinity is made by {node.name} ({node.op}), in the {direction} pass."]
    for (producer, _), variable in zip(node.inputs, function.inputs):
        lines.append(f"  input {producer.name}: {_range(variable.data)}")
    if backward:
        lines += [f"  gradient from above: {_range(v.grad)}" for v in function.outputs if has_gradient(v)]
        pairs = zip(node.inputs, function.inputs)
        lines += [f"  gradient for {p.name}: {_range(v.grad)}" for (p, _), v in pairs if has_gradient(v)]
    else:
        lines += [f"  output: {_range(variable.data)}" for variable in function.outputs]
    return "\n".join(lines)


def _range(array: nn.NdArray) -> str:
    if not has_value(array):
        return "already freed"
    values = read("check_finite", array)
    finite = values[np.isfinite(values)]
    parts = [f"{finite.min():.4g} to {finite.max():.4g}"] if finite.size else []
    if finite.size < values.size:
        parts.append(f"{np.isnan(values).sum()} NaN and {np.isinf(values).sum()} infinite of {values.size}")
    return ", ".join(parts) or "empty"
