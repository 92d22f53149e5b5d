import numpy as np
import pytest
from support import last, logged
from tensorboard.plugins.distribution.compressor import compress_histogram_proto

from nnabla_tensorboard import SummaryWriter

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DATA = {
    "normal": lambda rng, n: rng.normal(size=n),
    "relu": lambda rng, n: np.maximum(rng.normal(size=n), 0),
    "mostly dead": lambda rng, n: np.maximum(rng.normal(size=n) - 1.2, 0),
    "relu6": lambda rng, n: np.clip(rng.normal(3, 4, n), 0, 6),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n),
    "lognormal": lambda rng, n: rng.lognormal(0, 3, n),
    "outlier": lambda rng, n: np.append(rng.normal(size=n - 1), 1e6),
    "narrow": lambda rng, n: rng.normal(1, 0.01, n),
    "tiny": lambda rng, n: rng.normal(0, 1e-20, n),
    "sorted": lambda rng, n: np.sort(rng.normal(100, 1, n)),
}


def histogram(values, **options):
    SummaryWriter("log").add_histogram("h", values, **options)
    return last("log", "h").histo


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [256, 5_000, 20_000, 1_000_000])
@pytest.mark.parametrize("kind", DATA)
def test_tensorboards_quantiles_are_within_one_percent(kind, size, dtype):
    values = DATA[kind](np.random.default_rng(size), size).astype(dtype)
    result = histogram(values)
    assert (result.num, sum(result.bucket), result.min, result.max) == (size, size, values.min(), values.max())
    assert result.sum_squares == pytest.approx((values.astype(float) ** 2).sum(), rel=1e-5, abs=0)
    assert result.ByteSize() <= 2000 and (np.diff(result.bucket_limit) >= 0).all()
    points, shown = np.array(compress_histogram_proto(result)[1:-1]).T
    true = np.quantile(values.astype(float), points / 10_000)
    assert np.abs(shown - true).max() <= 0.01 * (true[-1] - true[0])


@pytest.mark.parametrize("copies", [1, 10_000])
def test_what_is_not_finite_is_counted_in_one_warning(copies, warned):
    writer = SummaryWriter("log")
    for _ in range(2):
        writer.add_histogram("h", [1, np.nan, np.inf] * copies)
    result = last("log", "h").histo
    assert (result.num, result.min, result.max, sum(result.bucket)) == (copies, 1, 1, copies)
    (warning,) = warned()
    assert f"{2 * copies} of {3 * copies}" in warning


@pytest.mark.parametrize("values", [[], [np.nan], np.full(20_000, np.nan)], ids=len)
def test_nothing_to_show_is_skipped_with_one_warning(values, warned):
    writer = SummaryWriter("log")
    for bins in ("tensorflow", "auto", 10):
        writer.add_histogram("h", values, bins=bins)
    assert not logged("log") and len(warned()) == 1


@pytest.mark.parametrize("bins", ["tensorflow", "auto", 4])
@pytest.mark.parametrize("copies", [1, 10_000])
@pytest.mark.parametrize(
    "pair",
    [np.float32([1e28, -1e28]), np.float32([3e38, -3e38]), np.float16([6e4, -6e4]), [1e308, -1e308], [True, False]],
    ids=str,
)
def test_extremes_are_both_binned(pair, copies, bins):
    result = histogram(np.tile(pair, copies), bins=bins)
    assert (result.min, result.max) == (pair[1], pair[0])
    assert [count for count in result.bucket if count] == [copies, copies]
    assert np.isfinite(result.bucket_limit).all()


@pytest.mark.parametrize("size", [256, 100_000])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
def test_any_bits_can_be_logged_where_numpy_is_set_to_raise(dtype, size):
    values = np.frombuffer(np.random.default_rng(0).bytes(8 * size), dtype)[:size]
    with np.errstate(all="raise"):
        SummaryWriter("log").add_histogram("h", values)
    assert sum(last("log", "h").histo.bucket) == np.isfinite(values).sum()


def test_strides_do_not_matter():
    view = np.random.default_rng(0).normal(size=(600, 500)).T[::2, ::-1]
    assert histogram(view).bucket == histogram(view.copy()).bucket


@pytest.mark.parametrize("position", [0, 150_001, -1])
@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf, 1e30])
def test_one_odd_value_in_a_large_array(odd, position):
    values = np.random.default_rng(0).standard_normal(300_007, np.float32)
    values[position] = odd
    finite = values[np.isfinite(values)].astype(float)
    result = histogram(values)
    assert result.num == sum(result.bucket) == finite.size
    assert (result.min, result.max) == (finite.min(), finite.max())
    assert result.sum_squares == pytest.approx((finite**2).sum(), rel=1e-5)


@pytest.mark.parametrize("bins", [7, [-5, -1, 0, 0.5, 5], "sturges", "auto"])
def test_explicit_bins_are_numpys(bins):
    values = np.random.default_rng(0).normal(size=1000)
    counts, edges = np.histogram(values, bins)
    result = histogram(values, bins=bins)
    assert list(result.bucket) == counts.tolist()
    assert list(result.bucket_limit) == pytest.approx(edges[1:])


def test_values_outside_given_edges_are_kept():
    assert list(histogram([-9, 0.5, 9, 9], bins=[0, 1]).bucket) == [1, 1, 2]


def test_the_number_of_buckets_is_bounded():
    cluster = np.append(np.random.default_rng(0).normal(0, 1e-6, 1000), 1e6)
    assert len(histogram(cluster, bins="auto").bucket) < 200
    merged = histogram(cluster[:-1], max_bins=5)
    assert len(merged.bucket) == 5 and sum(merged.bucket) == 1000
    for bins in (10**9, 0, "nonsense", [2, 1]):
        with pytest.raises(ValueError, match="1 to 10,000"):
            histogram(cluster, bins=bins)


def test_a_raw_histogram_loses_its_empty_ends_and_infinite_edge():
    writer = SummaryWriter("log")
    writer.add_histogram_raw("h", 1.5, 7, 3, 11, 58, [1, 2, 3, np.inf], [0, 1, 1, 1])
    result = last("log", "h").histo
    assert (list(result.bucket_limit), list(result.bucket), result.sum) == ([2, 3, 7], [1, 1, 1], 11)
    with pytest.raises(ValueError, match="one right edge per count"):
        writer.add_histogram_raw("h", 0, 1, 1, 1, 1, [0, 1], [1])
