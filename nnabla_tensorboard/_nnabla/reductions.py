"""Statistics computed by NNabla's own functions, where the array is, so that only their results cross to the host.

The functions are called on NdArrays, which builds no graph and changes no array. Results stay on the device until
`fetch` reads many at once, because each read waits for the device.
"""

from __future__ import annotations

import contextlib
import math
from typing import Iterator, Sequence

import nnabla as nn
import nnabla.functions as F
import numpy as np

from .arrays import is_half, view

_TINY = 1e-37  # Near the smallest normal float32.


def totals(array: nn.NdArray, context: nn.Context) -> list[nn.NdArray]:
    """The count of non-finite values, and of the others: the largest size, and in units of it, the mean, the lowest,
    the highest and the sum of squared distances from the mean.

    In those units no square overflows or vanishes, and the CPU's `min` and `max`, which stop at ±1e8, are right.
    """
    with _in_float(array, context) as values:
        bad = F.isnan(values) + F.isinf(values)
        count = F.sum(bad, keepdims=True)
        values = F.reset_inf(F.reset_nan(values, 0), 0)
        size = F.maximum_scalar(F.max(F.abs(values), keepdims=True), _TINY)
        values = values / size
        mean = F.sum(values, keepdims=True) / F.maximum_scalar(array.size - count, 1)
        values = values + bad * mean  # The mean is between the lowest and the highest, and at no distance.
        low, high = F.min(values, keepdims=True), F.max(values, keepdims=True)
        return [count, size, mean, low, high, F.sum((values - mean) ** 2, keepdims=True)]


def distances(array: nn.NdArray, context: nn.Context, axis: int, centre: float, farthest: bool) -> nn.NdArray:
    """For each unit along `axis`, its farthest or its nearest value's distance from `centre`."""
    with _in_float(array, context) as values:
        sizes = F.reset_nan(F.abs(values - centre), float(farthest))  # A NaN is neither dead nor saturated.
        others = [each for each in range(array.ndim) if each != axis % array.ndim] if array.ndim else []
        return (F.max if farthest else F.min)(sizes, others) if others else sizes


def finite_flag(array: nn.NdArray, context: nn.Context) -> nn.NdArray:
    """Zero if all values are finite, and NaN if not. It is exact, and cannot overflow in any precision."""
    with nn.context_scope(_context_for(array, context)):
        return F.sum(array * 0)


def copy(array: nn.NdArray, context: nn.Context) -> nn.NdArray:
    with nn.context_scope(_context_for(array, context)):
        return F.identity(array)


def difference(array: nn.NdArray, earlier: nn.NdArray, context: nn.Context) -> nn.NdArray:
    with _in_float(array, context) as values:
        return values - earlier


def crop(array: nn.NdArray, context: nn.Context, slices: Sequence[slice]) -> nn.NdArray:
    """`slices` has one for each axis."""
    if not array.ndim:
        return copy(array, context)
    start, stop, step = zip(*(each.indices(size) for each, size in zip(slices, array.shape)))
    with nn.context_scope(_context_for(array, context)):
        return F.slice(array, list(start), list(stop), list(step))


def sample(array: nn.NdArray, context: nn.Context, count: int) -> nn.NdArray:
    """At most `count` values, at a stride that shares no factor with the shape, so that it visits every channel."""
    stride = math.ceil(array.size / count)
    while math.gcd(stride, array.size) > 1:
        stride += 1
    with nn.context_scope(_context_for(array, context)):
        return F.slice(F.reshape(array, (array.size,), inplace=False), [0], [array.size], [stride])


def fetch(arrays: Sequence[nn.NdArray], context: nn.Context) -> list[np.ndarray]:
    """All of them, in one read."""
    with nn.context_scope(_float_context(context)):
        flat = [F.reshape(array, (array.size,), inplace=False) for array in arrays]
        joined = view(F.concatenate(*flat, axis=0) if len(flat) > 1 else flat[0]).copy()
    parts = np.split(joined, np.cumsum([array.size for array in arrays[:-1]], dtype=int))
    return [part.reshape(array.shape) for part, array in zip(parts, arrays)]


@contextlib.contextmanager
def _in_float(array: nn.NdArray, context: nn.Context) -> Iterator[nn.NdArray]:
    """In half precision, 100,000 ones sum to 2048."""
    if is_half(array):
        array = copy(array, context)  # Or the original would keep a float copy of itself until it is next written.
    with nn.context_scope(_float_context(context)):
        yield array


def _context_for(array: nn.NdArray, context: nn.Context) -> nn.Context:
    """In mixed precision the weights are float, and a half context would round them."""
    return context if is_half(array) else _float_context(context)


def _float_context(context: nn.Context) -> nn.Context:
    backend = [each.replace(":half", ":float") for each in context.backend]
    return nn.Context(backend, context.array_class, context.device_id)
