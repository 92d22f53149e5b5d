"""The one pass behind histograms, norms and layer records, in C and in NumPy."""

import math
import os
import tracemalloc

import numpy as np
import pytest

from nnabla_tensorboard._summaries import buckets, histogram, statistics
from nnabla_tensorboard._summaries.statistics import measure
from nnabla_tensorboard._support.notices import Notices

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LARGE = 300_007  # More than two chunks, and no whole number of blocks or lanes.
DATA = {
    "normal": lambda normal: normal,
    "relu": lambda normal: np.maximum(normal, 0),
    "offset": lambda normal: 30_000 + 30 * normal,
    "sorted": lambda normal: np.sort(normal) + 100,
    "heavy tails": lambda normal: np.sinh(2 * normal),
    "first is an outlier": lambda normal: np.append(6e4, normal[1:] / 1000),
    "subnormal in float16": lambda normal: normal * 1e-6,
    "a few are not finite": lambda normal: np.select([normal > 3, normal < -3], [np.nan, -np.inf], normal),
    "begins with NaNs": lambda normal: np.where(np.arange(normal.size) < normal.size / 2, np.nan, normal + 50),
}
LAYOUTS = {
    "whole": lambda values: values,
    "backwards": lambda values: values[::-1],
    "every other": lambda values: values.repeat(2)[::2],
    "transposed": lambda values: values[: values.size // 7 * 7].reshape(7, -1).T,
    "broadcast": lambda values: np.broadcast_to(values, (2, values.size)),
    "unaligned": lambda values: np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1),
    "big-endian": lambda values: values.astype(values.dtype.newbyteorder(">")),
}


@pytest.fixture
def tally():
    if not statistics.tally:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("The C module was not built")
    return statistics.tally


@pytest.fixture(params=["C", "NumPy"])
def either_path(request, monkeypatch):
    if request.param == "C":
        request.getfixturevalue("tally")
    else:
        monkeypatch.setattr(statistics, "tally", None)


def normal(size):
    return np.random.default_rng(size).standard_normal(size)


def assert_measured(values, unit=1.0):
    """Against NumPy's two passes over a float64 copy, in multiples of `unit`."""
    finite = values[np.isfinite(values)].astype(float)
    result = measure(values)
    assert (result.low, result.high, result.non_finite) == (finite.min(), finite.max(), values.size - finite.size)
    finite /= unit
    assert result.mean / unit == pytest.approx(finite.mean(), rel=1e-9, abs=1e-9 * finite.std())
    assert result.spread / unit == pytest.approx(finite.std(), rel=1e-7, abs=0)
    assert result.norm / unit == pytest.approx(math.sqrt((finite**2).sum()), rel=1e-7, abs=0)


@pytest.mark.parametrize("kind", DATA)
def test_statistics_are_numpys(kind, either_path):
    for size in (10, 5000, LARGE):
        for dtype in (np.float16, np.float32, np.float64):
            assert_measured(DATA[kind](normal(size)).astype(dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_dtype_and_strides(layout, either_path):
    for size in (50, LARGE):
        for dtype in (bool, np.uint8, np.int32, np.int64, np.float16, np.float32, np.float64, np.longdouble):
            assert_measured(LAYOUTS[layout](np.abs(normal(size) * 20).round().astype(dtype)))


@pytest.mark.parametrize("dtype, offset", [(np.float32, 1e7), (np.float64, 1e8), (np.int32, 2e9)])
def test_an_offset_does_not_drown_the_spread(dtype, offset, either_path):
    assert_measured((offset + normal(LARGE)).astype(dtype))


@pytest.mark.parametrize(
    "dtype, unit", [("f4", 1e-42), ("f4", 1e-25), ("f4", 1e37), ("f8", 1e-310), ("f8", 1e-170), ("f8", 1e305)]
)
def test_vanishing_and_exploding_gradients_keep_their_norm(dtype, unit, either_path):
    for size in (100, LARGE):
        with np.errstate(under="ignore"):
            assert_measured((normal(size) * unit).astype(dtype), unit)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_constant_has_no_spread(dtype, either_path):
    for value in (dtype(0), dtype(0.1), dtype(-7.3)):
        for shape in ((), (3,), (1_000_003,)):
            assert measure(np.full(shape, value))[:4] == (value, value, value, 0)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_without_a_finite_value_all_is_nan(dtype, either_path):
    for values in (np.ones((0, 3)), [np.inf, -np.inf], np.full(LARGE, np.nan)):
        *numbers, non_finite = measure(np.array(values, dtype))
        assert np.isnan(numbers).all() and non_finite == np.size(values)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_any_bits_can_be_measured_where_numpy_is_set_to_raise(dtype, either_path):
    values = np.frombuffer(np.random.default_rng(0).bytes(80_000), dtype)
    with np.errstate(all="raise"):
        assert measure(values).non_finite == np.count_nonzero(~np.isfinite(values))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int64])
def test_memory_does_not_grow_with_the_array(dtype, either_path):
    values = np.broadcast_to(normal(10_000).astype(dtype), (1000, 10_000))
    tracemalloc.start()
    measure(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("kind", DATA)
def test_c_and_numpy_give_the_same_histogram(kind, dtype, tally, monkeypatch):
    data = DATA[kind](normal(LARGE)).astype(dtype)
    for layout in LAYOUTS.values():
        values, results = layout(data), []
        for kernel in (tally, None):
            monkeypatch.setattr(statistics, "tally", kernel)
            results.append(histogram.encode("h", values, Notices()).value[0].histo)
        for field in ("min", "max", "num", "bucket", "bucket_limit"):
            assert getattr(results[0], field) == getattr(results[1], field)
        exact = values[np.isfinite(values)].astype(float)
        for result, error in zip(results, (1e-7, 1e-4)):
            assert result.num == sum(result.bucket) == exact.size
            assert result.sum == pytest.approx(exact.sum(), abs=error * np.abs(exact).sum())
            assert result.sum_squares == pytest.approx((exact**2).sum(), rel=error, abs=0)


@pytest.mark.parametrize("dtype, scale", [("f4", 1), ("f4", 0), ("f4", 1e-15), ("f4", 1e30), ("f2", 1)])
def test_a_training_in_trouble_is_counted_in_c_alone(dtype, scale, tally, monkeypatch):
    monkeypatch.delattr(statistics, "_in_numpy")
    values = np.append(normal(20_000) * scale, np.nan).astype(dtype)
    assert sum(histogram.encode("h", values, Notices()).value[0].histo.bucket) == 20_000


def test_c_reads_every_float16(tally):
    for value in np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 1):
        low, _, count, *_ = tally(value, True)
        assert (count, low) == (1, value.item()) if math.isfinite(value.item()) else count == 0


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("odd", [-3, np.nan])
def test_c_sees_a_value_at_every_position(odd, dtype, tally):
    counts, minus_four = np.zeros((2**16, 4), np.uint32), np.float32(-4).view(np.uint32) >> 16
    kept = math.isfinite(odd)
    for size in (*range(2, 35), 2048, 2057):
        counts[:] = 0
        for position in range(size):
            values = np.ones(size + 1, dtype)
            values[position], values[size] = odd, 99  # The last lies past the end.
            low, high, count, origin, total, _ = tally(values[:size], dtype == np.float16, 1, counts)
            assert (low, high, count) == (-3 if kept else 1, 1, size - 1 + kept)
            assert origin * count + total == size - 1 - 3 * kept
        assert (counts[0].sum(), counts[minus_four].sum()) == (size * (size - 1), size * kept)
        assert counts.sum() == size * (size - 1 + kept)


def test_c_refuses_a_table_of_the_wrong_size(tally):
    with pytest.raises(ValueError, match="65536"):
        tally(np.ones(3, np.float32), False, 0, np.zeros(2**16, np.int64))


def test_more_values_than_32_bits_can_count():
    cells = buckets.Cells(np.broadcast_to(np.float32(1), (2**32,)))
    cells.counters[0, 0] = 2**32 - 2  # Counting that far would take half a minute.
    statistics.measure_and_count(np.ones(8, np.float32), cells)
    assert cells.points(1, 1)[1][-1] == 2**32 + 6
