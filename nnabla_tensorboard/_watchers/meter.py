"""Measures arrays: with NumPy on the CPU, and with NNabla's functions on a GPU."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Callable, NamedTuple, Sequence

import nnabla as nn
import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary

from .._nnabla import devices, reductions
from .._nnabla.arrays import view
from .._nnabla.signals import belongs_to_script
from .._summaries import histogram, statistics
from .._summaries.statistics import Statistics
from .._support.notices import Notices, logger

HISTOGRAM_SAMPLE = 2**16  # The most values that a histogram takes from a device.
_EMPTY = Statistics(math.nan, math.nan, math.nan, math.nan, math.nan, 0)


class Saturation(NamedTuple):
    """A function passes next to no gradient where its output is more than `distance` from `centre`."""

    centre: float
    distance: float


class Request(NamedTuple):
    """What to measure, beside the statistics."""

    histogram: bool = False
    unit_axis: int | None = None  # With it, the dead units are found.
    saturation: Saturation | None = None
    crop: Sequence[slice] | None = None  # The part that a picture draws.


@dataclasses.dataclass(eq=False)
class Reading:
    """What was measured of one array. It is whole once its Meter has finished."""

    statistics: Statistics = _EMPTY
    histogram: Summary | None = None  # Its tag is still to be set.
    dead: np.ndarray | None = None  # For each unit: is it zero for every sample and at every position?
    saturated: np.ndarray | None = None  # Likewise.
    crop: np.ndarray | None = None

    @property
    def norm(self) -> float:
        return math.nan if self.statistics.non_finite else self.statistics.norm


class Meter:
    """On a device it queues the work, and `finish` reads all the results at once."""

    failed_on_device = False

    def __init__(self) -> None:
        self._queued: dict[str, tuple[nn.Context, list[tuple[list[nn.NdArray], Callable[..., None]]]]] = {}

    def measure(self, array: nn.NdArray, context: nn.Context, request: Request = Request()) -> Reading:  # noqa: B008
        reading = Reading()
        if array.size and not self._try(context, self._queue_reading, reading, array, context, request):
            _fill_on_host(reading, view(array), request)
        return reading

    def check(self, array: nn.NdArray, context: nn.Context, on_bad: Callable[[], None]) -> None:
        """Call `on_bad`, now or in `finish`, if the array has a NaN or an infinity."""

        def queue() -> None:
            self._queue(context, [reductions.finite_flag(array, context)], lambda flag: on_bad() if flag else None)

        if array.size and not self._try(context, queue) and statistics.measure(view(array)).non_finite:
            on_bad()

    def remember(self, array: nn.NdArray, context: nn.Context) -> Any:
        """A copy for `measure_change`, which stays where the array is."""
        copies: list[Any] = []
        self._try(context, lambda: copies.append(reductions.copy(array, context)))
        return copies[0] if copies else view(array).copy()

    def measure_change(self, array: nn.NdArray, earlier: Any, context: nn.Context) -> Reading:
        reading = Reading()

        def queue() -> None:
            self._queue_reading(reading, reductions.difference(array, earlier, context), context, Request())

        on_device = isinstance(earlier, nn.NdArray)
        if array.size and not (on_device and self._try(context, queue)):
            with np.errstate(all="ignore"):
                change = np.subtract(view(array), view(earlier) if on_device else earlier, dtype=np.float32)
            reading.statistics = statistics.measure(change)
        return reading

    def finish(self) -> None:
        queued, self._queued = self._queued, {}
        for context, jobs in queued.values():
            arrays = [array for wanted, _ in jobs for array in wanted]
            fetched: list[np.ndarray] = []
            self._try(context, lambda: fetched.extend(reductions.fetch(arrays, context)))  # noqa: B023
            results = iter(fetched or [view(array).copy() for array in arrays])
            for wanted, take in jobs:
                take(*[next(results) for _ in wanted])

    def _try(self, context: nn.Context, work: Callable[..., None], *arguments: Any) -> bool:
        """Whether the device did the work."""
        if Meter.failed_on_device or not devices.reduces_on_device(context):
            return False
        try:
            work(*arguments)
        except Exception as error:
            if belongs_to_script(error):
                raise
            Meter.failed_on_device = True
            logger.warning(
                f"Measuring on the device failed, so arrays are copied to the host, which is slower: {error}"
            )
        return not Meter.failed_on_device

    def _queue(self, context: nn.Context, arrays: list[nn.NdArray], take: Callable[..., None]) -> None:
        self._queued.setdefault(context.device_id, (context, []))[1].append((arrays, take))

    def _queue_reading(self, reading: Reading, array: nn.NdArray, context: nn.Context, request: Request) -> None:
        size, axis, saturation = array.size, request.unit_axis, request.saturation
        extras = {}
        if axis is not None:
            extras["farthest"] = reductions.distances(array, context, axis, 0, farthest=True)
            if saturation:
                extras["nearest"] = reductions.distances(array, context, axis, saturation.centre, farthest=False)
        if request.crop is not None:
            extras["crop"] = reductions.crop(array, context, request.crop)
        if request.histogram:
            extras["sample"] = reductions.sample(array, context, HISTOGRAM_SAMPLE)

        def take(*results: np.ndarray) -> None:
            got = dict(zip(extras, results))
            reading.statistics = _from_totals(size, *(result.item() for result in results[len(extras) :]))
            reading.crop = got.get("crop")
            if "farthest" in got:
                reading.dead = np.ravel(got["farthest"] == 0)
            if saturation and "nearest" in got:
                reading.saturated = np.ravel(got["nearest"] > saturation.distance)
            if "sample" in got:
                reading.histogram = _histogram_of_sample(got["sample"], reading.statistics, size)

        self._queue(context, [*extras.values(), *reductions.totals(array, context)], take)


def _fill_on_host(reading: Reading, values: np.ndarray, request: Request) -> None:
    reading.statistics = statistics.measure(values)
    if request.crop is not None:
        reading.crop = np.array(values[tuple(request.crop)])
    if request.histogram:
        reading.histogram = _histogram(values.astype(np.float32) if values.dtype == np.float16 else values)
    if request.unit_axis is not None:
        reading.dead = _for_every_value(values, request.unit_axis, lambda part: part == 0)
        if request.saturation:
            centre, distance = request.saturation
            reading.saturated = _for_every_value(values, request.unit_axis, lambda part: abs(part - centre) > distance)


def _for_every_value(values: np.ndarray, axis: int, test: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    units = np.moveaxis(np.atleast_2d(values), axis, 0)
    others = tuple(range(1, units.ndim))
    passed = test(units[:, :1]).all(others)  # The first sample rules most units out.
    if passed.any():
        passed[passed] = test(units[passed]).all(others)
    return passed


def _from_totals(
    size: int, bad: float, unit: float, mean: float, low: float, high: float, squares: float
) -> Statistics:
    count = size - round(bad)
    if count <= 0:
        return _EMPTY._replace(non_finite=size)
    spread, norm = math.sqrt(squares / count), math.sqrt(squares + count * mean**2)
    return Statistics(low * unit, high * unit, mean * unit, spread * unit, norm * unit, round(bad))


class _Silence(Notices):
    """A histogram gets its tag, and its warnings, when it is shown."""

    def warn_once(self, topic: Any, message: str) -> None: ...


def _histogram(values: np.ndarray) -> Summary | None:
    return histogram.encode("", values, _Silence())


def _histogram_of_sample(sample: np.ndarray, whole: Statistics, size: int) -> Summary | None:
    """The sample gives the shape. The count, the ends and the sums are the whole array's."""
    summary = _histogram(sample)
    if summary and sample.size < size:
        histo, count = summary.value[0].histo, size - whole.non_finite
        histo.bucket[:] = np.multiply(histo.bucket, count / histo.num)
        histo.min, histo.max = min(histo.min, whole.low), max(histo.max, whole.high)
        histo.num, histo.sum, histo.sum_squares = count, whole.mean * count, whole.norm**2
    return summary
