"""What our monitors do beyond the stock ones."""

from pathlib import Path

import nnabla as nn
import numpy as np
import pytest
from support import event_files, last, logged, picture, python, scalars, script, steps

from nnabla_tensorboard import (
    Monitor,
    MonitorHistogram,
    MonitorImage,
    MonitorImageTile,
    MonitorSeries,
    MonitorTimeElapsed,
)

BATCH = np.arange(24.0).reshape(2, 3, 2, 2)


@pytest.mark.parametrize("form", [lambda v: v.d, lambda v: v, lambda v: v.data])
def test_a_series_keeps_no_view(form):
    loss, series = nn.Variable(()), MonitorSeries("loss", Monitor("log"), interval=4)
    for index in range(4):
        loss.d = index + 1
        series.add(index, form(loss))
    assert scalars("log", "loss") == [(3, 2.5)]
    assert Path("log/loss.series.txt").read_text() == "3 2.5\n"


def test_a_vector_counts_as_its_mean_even_when_its_length_changes(warned):
    series = MonitorSeries("loss", Monitor("log"), interval=2)
    series.add(0, nn.Variable.from_numpy_array(np.float32([1, 2, 3])))
    series.add(1, [])
    series.add(1, [5, 7])
    assert scalars("log", "loss") == [(1, 4)]
    assert len(warned()) == 1


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", "?"])
def test_an_arrays_mean_is_numpys_to_the_last_bit(dtype):
    arrays = [(200 * np.random.default_rng(size).random((size, 3))).astype(dtype) for size in range(1, 200)]
    series = MonitorSeries("loss", Monitor("log"), verbose=False)
    for index, array in enumerate(arrays):
        series.add(index, array)
    assert scalars("log", "loss") == [(index, np.float32(array.mean())) for index, array in enumerate(arrays)]


@pytest.mark.parametrize("name", ["Training time/epoch", "損失 (平均)", "../x", "/x", "a/../../x", "é" * 200])
def test_any_name_is_the_tag_as_typed_and_stays_inside(name):
    monitor = Monitor("deep/log")
    MonitorSeries(name, monitor).add(0, 1)
    MonitorTimeElapsed(f"{name} t", monitor, interval=1).add(0)
    MonitorImage(f"{name} i", monitor).add(0, BATCH)
    monitor.writer.add_scalars(name, {name: 1})
    assert {name, f"{name} t", f"{name} i/1"} <= set(logged("deep/log"))
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert len(files) == 6 and all(Path("deep/log") in path.parents for path in files)


@pytest.mark.parametrize("ending", ["", "monitor.close(); monitor.close()", "del series"])
def test_the_last_partial_interval_reaches_tensorboard_only(ending):
    code = """
    monitor = Monitor("log")
    series = MonitorSeries("loss", monitor, interval=10)
    for i in range(25):
        series.add(i, i)
    """
    python(script(code + ending))
    assert scalars("log", "loss") == [(9, 4.5), (19, 14.5), (24, 22)]
    assert Path("log/loss.series.txt").read_text() == "9 4.5\n19 14.5\n"


def test_the_timer_shows_seconds_per_iteration_and_in_total():
    timer = MonitorTimeElapsed("time", Monitor("log"), interval=5)
    for index in range(10):
        timer.add(index)
    index, seconds, iterations, total = np.loadtxt("log/time.timer.txt").T
    np.testing.assert_allclose(scalars("log", "time"), np.c_[index, seconds / iterations], rtol=1e-6)
    np.testing.assert_allclose(scalars("log", "time/total seconds"), np.c_[index, total], rtol=1e-6)


def test_monitors_on_one_path_share_a_file_that_opens_at_the_first_write():
    first, second = Monitor("log"), Monitor(Path("log").resolve() / ".")
    series = MonitorSeries("a", first)
    assert not event_files("log")
    series.add(0, 1)
    second.report(0, {"b": 2, "c": [1, 5]})
    assert len(event_files("log")) == 1
    assert [scalars("log", tag) for tag in "abc"] == [[(0, 1)], [(0, 2)], [(0, 3)]]
    assert Path("log/c.series.txt").read_text() == "0 3\n"


def test_a_mistake_in_a_report_writes_none_of_it():
    with pytest.raises(TypeError, match="'b'"):
        Monitor("log").report(0, {"a": 1, "b": "high"})
    assert not logged("log")


def test_events_only():
    monitor = Monitor("log", files=False)
    monitor.report(0, {"a": 1})
    MonitorTimeElapsed("t", monitor, 1).add(0)
    MonitorImageTile("i", monitor).add(0, BATCH)
    assert list(Path("log").iterdir()) == event_files("log")
    assert set(logged("log")) == {"a", "t", "t/total seconds", "i"}


def test_a_histogram_is_due_as_an_image_is():
    histogram = MonitorHistogram("h", Monitor("log"), interval=4)
    for index in range(9):
        histogram.add(index, [index, 10])
    assert steps("log", "h") == [0, 3, 7]
    assert last("log", "h").histo.min == 7


@pytest.mark.parametrize("kind", [MonitorHistogram, MonitorImageTile])
def test_the_interval_may_change(kind):
    monitor = kind("x", Monitor("log"), interval=2)
    for index in range(12):
        monitor.interval = 2 if index < 4 else 5
        monitor.add(index, BATCH)
    assert steps("log", "x") == [0, 1, 3, 4, 9]


def test_channel_last_and_the_warning_without_it(warned):
    batch = np.random.default_rng(0).random((1, 8, 6, 3))
    MonitorImage("last", Monitor("log"), channel_last=True).add(0, batch)
    MonitorImage("first", Monitor("log")).add(0, batch.transpose(0, 3, 1, 2))
    assert picture("log", "last/0").tolist() == picture("log", "first/0").tolist()
    assert not warned()
    MonitorImage("strips", Monitor("log")).add(0, batch)
    (warning,) = warned()
    assert "(1, 8, 6, 3)" in warning and "channel_last=True" in warning


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_nan_pixel_and_a_constant_image(warned):
    MonitorImage("nan", Monitor("log")).add(0, np.array([[[0, np.nan], [1, 2]]]))
    MonitorImage("flat", Monitor("log")).add(0, np.ones((1, 2, 2)))
    assert picture("log", "nan/0").tolist() == [[0, 0], [127, 255]]
    assert not picture("log", "flat/0").any() and not warned()


def test_callers_mistakes_are_named():
    with pytest.raises(ValueError, match=r"'x'.*\(4, 4\).*C, H, W"):
        MonitorImage("x", Monitor("log")).add(0, np.ones((4, 4)))
    with pytest.raises(ValueError, match="interval=0"):
        MonitorHistogram("x", Monitor("log"), interval=0)
    with pytest.raises(TypeError, match="expected a Monitor"):
        MonitorSeries("x", "log")


def test_a_series_a_timer_and_a_tile_may_share_a_name():
    monitor = Monitor("log")
    tile, timer = MonitorImageTile("a", monitor, interval=2), MonitorTimeElapsed("a", monitor, interval=1)
    series = MonitorSeries("a", monitor)
    for index in range(2):
        tile.add(index, BATCH)
        timer.add(index)
        series.add(index, 5.0)
    assert scalars("log", "a") == [(0, 5), (1, 5)]
    assert steps("log", "a (timer)") == steps("log", "a (images)") == [0, 1]


def test_a_series_that_comes_after_a_timer_of_its_name():
    monitor = Monitor("log")
    MonitorTimeElapsed("a", monitor, interval=1).add(0)
    monitor.report(0, {"a": 5})
    assert scalars("log", "a (series)") == [(0, 5)] and steps("log", "a") == [0]


def test_integers_from_normalize_method_are_pixels():
    MonitorImage("a", Monitor("log"), normalize_method=lambda x: x).add(0, np.array([[[[0, 2, 100, 200]]]]))
    assert picture("log", "a/0").tolist() == [[0, 2, 100, 200]]


def test_a_timers_fractional_index_warns_once_for_both_tags(warned):
    timer = MonitorTimeElapsed("halves", Monitor("log"), interval=1)
    for index in (0.5, 1.5):
        timer.add(index)
    assert len(warned()) == 1 and steps("log", "halves") == steps("log", "halves/total seconds") == [0, 1]


def test_a_fractional_index_warns_once(warned):
    series = MonitorSeries("quarters", Monitor("log"), interval=0.25)
    for index in (0, 0.25, 0.5):
        series.add(index, 1.0)
    (warning,) = warned()
    assert "step 0.25 is cut to 0" in warning and len(Path("log/quarters.series.txt").read_text().splitlines()) == 3


def test_subclasses_with_attributes_of_their_own():
    class Bridge(Monitor):
        def __init__(self, path):
            super().__init__(path)
            self.writer = "mine"

    class Bare(MonitorImage):
        def __init__(self):
            self.name, self.interval, self.verbose, self.num_images, self.save_dir = "bare", 5, False, 1, "."
            self.normalize_method = self.default_normalize_method

    with Bridge("log") as monitor:
        monitor.report(0, {"a": 1})
    for index in range(2):
        Bare().add(index, BATCH)
    assert steps("log", "a") == [0] and [path.name for path in Path().glob("*.png")] == ["000000-000.png"]


def test_a_series_stays_in_its_file_when_the_directory_changes(monkeypatch):
    series, log = MonitorSeries("a", Monitor("log")), Path("log").resolve()
    monkeypatch.chdir(log)
    series.add(0, 1.0)
    assert (log / "a.series.txt").read_text() == "0 1\n" and steps(log, "a") == [0]
