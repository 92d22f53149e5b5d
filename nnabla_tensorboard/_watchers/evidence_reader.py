"""Small reads of large arrays. On a device, only what was asked for crosses to the host."""

from __future__ import annotations

import math

import nnabla as nn
import numpy as np

from .._nnabla import devices, reductions
from .._nnabla.arrays import view
from .._nnabla.follower import training_context
from .._summaries.statistics import Statistics, measure
from .meter import Meter, Reading, Request

_SAMPLE = 8192


class Reader:
    """For the arrays of the training that this thread is running."""

    def __init__(self) -> None:
        self._context = training_context()

    @property
    def on_device(self) -> bool:
        return devices.reduces_on_device(self._context) and not Meter.failed_on_device

    def sample(self, array: nn.NdArray, most: int = _SAMPLE) -> np.ndarray:
        """A copy of evenly spread values: the same ones for any array of this size."""
        if self.on_device and array.size:
            return reductions.fetch([reductions.sample(array, self._context, most)], self._context)[0]
        stride = math.ceil(array.size / most) or 1
        while math.gcd(stride, array.size) > 1:  # Or it would keep to a few channels.
            stride += 1
        return view(array).reshape(-1)[::stride].astype(np.float32)

    def mean(self, array: nn.NdArray) -> float:
        """Of a sample. NaN if that is not all finite, unless it is a single infinity."""
        if array.size == 1 and not self.on_device:
            return float(view(array).item())
        found = measure(self.sample(array))
        return math.nan if found.non_finite else float(found.mean)

    def first_rows(self, array: nn.NdArray) -> np.ndarray:
        """Two samples of a batch, or more if they are small."""
        if not (array.ndim and array.size):
            return self.sample(array)
        rows = slice(max(2, _SAMPLE * array.shape[0] // array.size))
        if self.on_device:
            part = reductions.crop(array, self._context, [rows, *[slice(None)] * (array.ndim - 1)])
            return reductions.fetch([part], self._context)[0]
        return view(array)[rows]

    def active_units(self, array: nn.NdArray, axis: int) -> np.ndarray:
        """Which units are other than zero somewhere. Of a layer that is plainly alive, it may miss some."""
        if axis and not self.on_device:
            active = self.first_rows(array).any(tuple(each for each in range(array.ndim) if each != axis))
            if active.mean() > 0.25:
                return active
        return ~np.asarray(self._measure(array, Request(unit_axis=axis)).dead)

    def statistics(self, array: nn.NdArray) -> Statistics:
        return self._measure(array, Request()).statistics

    def norm(self, array: nn.NdArray) -> float:
        """NaN if any value is not finite."""
        return self._measure(array, Request()).norm

    def _measure(self, array: nn.NdArray, request: Request) -> Reading:
        meter = Meter()
        reading = meter.measure(array, self._context, request)
        meter.finish()
        return reading
