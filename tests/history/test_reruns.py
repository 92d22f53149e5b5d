"""Reruns, resumes and other scripts in one directory. Each case has its own, and one TensorBoard serves them all."""

import multiprocessing
import os
import sys
import time
from pathlib import Path
from unittest import mock

import nnabla.monitor as stock
import numpy as np
import pytest
import tensorboardX
from attempts import accumulated_curves, attempt, curves, hparams_rows, lines, served_curves
from server import LOADERS, tensorboard, wait_for
from support import event_files

from nnabla_tensorboard import (
    Monitor,
    MonitorImage,
    MonitorSeries,
    MonitorTimeElapsed,
    SummaryWriter,
    read_run,
    read_runs,
)
from nnabla_tensorboard._cli.converter import convert_tree
from nnabla_tensorboard._events import scalar

CASES = {}


def case(function):
    """It gets a directory, and returns the curves that every reader must then show."""
    CASES[function.__name__] = function
    return function


def flat(value, *span):
    return [(step, value) for step in range(*span)]


def train(directory, first, last, value, every=100, module=None, rate=None, **options):
    monitor = module.Monitor(directory) if module else Monitor(directory, **options)
    series = module.MonitorSeries if module else MonitorSeries
    loss, error = series("loss", monitor, verbose=False), series("error", monitor, verbose=False)
    if rate:
        monitor.writer.add_hparams({"lr": rate})
    for index in range(first, last):
        loss.add(index, value)
        if (index + 1) % every == 0:
            error.add(index, value)


def write(directory, steps, value, tags=("loss",), **options):
    writer = SummaryWriter(directory, **options)
    for step in steps:
        for tag in tags:
            writer.add_scalar(tag, value, step)


def in_some_file(directory, line):
    return any(line in lines(path) for path in Path(directory, "replaced").rglob("*.series.txt"))


@case
def a_fresh_run_that_validates_less_often(directory):
    attempt(train, directory, 0, 400, 1)
    (said,) = attempt(train, directory, 0, 1000, 2, every=500)
    assert "replaces" in said and lines(directory / "error.series.txt") == [(499, 2), (999, 2)]
    (old,) = (directory / "replaced").iterdir()
    assert curves(old) == {"loss": flat(1, 400), "error": flat(1, 99, 400, 100)}
    return {"loss": flat(2, 1000), "error": [(499, 2), (999, 2)]}


@case
def the_same_from_another_script(directory):
    attempt(train, directory, 0, 400, 1)
    attempt(train, directory, 0, 500, 2, every=500, script="train2.py")
    return {"loss": flat(2, 500), "error": [(499, 2)]}


@case
def a_resume_with_no_purge_step(directory):
    import tbparse

    attempt(train, directory, 0, 150, 1, every=20, killed=True)
    (said,) = attempt(train, directory, 100, 130, 2, every=30)
    assert "from step 100 on" in said and "50 points of 'loss'" in said
    expected = {"loss": flat(1, 100) + flat(2, 100, 130), "error": [*flat(1, 19, 100, 20), (119, 2)]}
    table = tbparse.SummaryReader(str(directory)).scalars
    assert {tag: list(zip(rows.step, rows.value)) for tag, rows in table.groupby("tag")} == expected
    return expected


@case
def a_resume_that_is_killed_before_it_validates(directory):
    attempt(train, directory, 0, 150, 1, every=20)
    attempt(train, directory, 100, 105, 2, every=20, killed=True)
    assert lines(directory / "error.series.txt") == flat(1, 19, 100, 20)
    return {"loss": flat(1, 100) + flat(2, 100, 105), "error": flat(1, 19, 100, 20)}


@case
def epochs_and_iterations_are_different_counts(directory):
    def work(first, last, value, every):
        writer = SummaryWriter(directory)
        for index in range(first * 10, last * 10):
            writer.add_scalar("loss", value, index)
            if (index + 1) % (10 * every) == 0:
                writer.add_scalar("by epoch", value, index // 10)
                writer.add_scalar("by iteration", value, index)

    attempt(work, 0, 10, 1, 1)
    attempt(work, 5, 8, 2, 4)
    return {
        "loss": flat(1, 50) + flat(2, 50, 80),
        "by epoch": [*flat(1, 5), (7, 2)],
        "by iteration": [*flat(1, 9, 50, 10), (79, 2)],
    }


@case
def a_count_that_starts_again_beside_one_that_resumes(directory):
    def work(first, value):
        writer = SummaryWriter(directory)
        for index in range(10):
            writer.add_scalar("local", value, index)
            writer.add_scalar("loss", value, first + index)

    attempt(work, 0, 1)
    attempt(work, 100, 2)
    return {"local": flat(2, 10), "loss": flat(1, 10) + flat(2, 100, 110)}


@case
def a_rerun_drops_the_tags_that_it_no_longer_logs(directory):
    attempt(train, directory, 0, 20, 1, every=5)
    attempt(write, directory, [19], 3, ["score"], script="evaluate.py")
    attempt(write, directory, range(10), 2)
    assert not lines(directory / "error.series.txt") and in_some_file(directory, (19, 1))
    return {"loss": flat(2, 10), "score": [(19, 3)]}


@case
def another_script_that_shares_a_tag_from_its_beginning(directory):
    attempt(write, directory, range(10), 1, ["loss", "error"])
    attempt(write, directory, range(5), 2, ["error"], script="evaluate.py")
    return {"loss": flat(1, 10), "error": flat(2, 5)}


@case
def calls_with_no_step(directory):
    attempt(write, directory, range(50), 1)
    assert not attempt(lambda: SummaryWriter(directory).add_hparams({"lr": 1}, {"loss": 2}))
    assert not attempt(write, directory, [None], 3)
    return {"loss": [*flat(1, 50), (50, 2), (51, 3)]}


@case
def a_purge_takes_every_tag(directory):
    attempt(write, directory, range(150), 1, ["loss", "other"], killed=True)
    attempt(write, directory, [110], 2, purge_step=100)
    return {"loss": [*flat(1, 100), (110, 2)], "other": flat(1, 100)}


@case
def the_first_file_is_deleted(directory):
    attempt(train, directory, 0, 200, 1)
    attempt(train, directory, 50, 200, 2, every=150)
    event_files(directory)[0].unlink()
    (directory / "loss.series.txt").unlink()
    return {"loss": flat(2, 50, 200), "error": [(149, 2)]}


@case
def the_earlier_file_is_torn(directory):
    attempt(train, directory, 0, 100, 1, every=10)
    with event_files(directory)[0].open("ab") as file:
        file.write(b"\x30\0\0")
    attempt(train, directory, 45, 48, 2, every=10)
    return {"loss": flat(1, 45) + flat(2, 45, 48), "error": flat(1, 9, 45, 10)}


@case
def a_tag_changes_its_kind(directory):
    def work():
        writer = SummaryWriter(directory)
        for step in range(5, 8):
            writer.add_scalar("loss", 2, step)
            writer.add_histogram("w", [1, 2], step)

    attempt(write, directory, range(10), 1, ["loss", "w"])
    attempt(work)
    assert list(read_run(directory).histograms("w")) == [5, 6, 7]
    return {"loss": flat(1, 5) + flat(2, 5, 8)}


def swap_the_import(directory, converts):
    attempt(train, directory, 0, 100, 1, every=10, module=stock)
    if "before" in converts:
        attempt(convert_tree, str(directory))
    attempt(train, directory, 100, 110, 2, every=10)
    if "after" in converts:
        attempt(convert_tree, str(directory))
    return {"loss": flat(1, 100) + flat(2, 100, 110), "error": [*flat(1, 9, 100, 10), (109, 2)]}


for converts in ("never", "before", "after"):
    CASES[f"stock_then_ours_and_convert_{converts}"] = lambda directory, when=converts: swap_the_import(directory, when)


@case
def convert_fills_in_what_came_before_the_events(directory):
    attempt(write, directory, range(10, 20), 2)
    (directory / "loss.series.txt").write_text("".join(f"{step} {1 + step // 10}\n" for step in range(20)))
    attempt(convert_tree, str(directory))
    return {"loss": flat(1, 10) + flat(2, 10, 20)}


@case
def ours_then_a_stock_rerun_then_ours(directory):
    attempt(train, directory, 0, 100, 1, every=20)
    attempt(train, directory, 0, 50, 2, every=20, module=stock)
    attempt(train, directory, 30, 45, 3, every=20)
    return {"loss": flat(2, 30) + flat(3, 30, 45), "error": [(19, 2), (39, 3)]}


@case
def an_evaluation_under_a_trainings_name(directory):
    attempt(train, directory, 0, 1000, 1)
    (said,) = attempt(lambda: MonitorSeries("error", Monitor(directory)).add(200, 2.0), script="evaluate.py")
    assert "8 points of 'error'" in said and in_some_file(directory, (999, 1))
    assert read_run(directory, replaced=True).scalars("error").steps.tolist() == list(range(299, 1000, 100))
    return {"loss": flat(1, 1000), "error": [(99, 1), (199, 1), (200, 2)]}


@case
def the_earlier_clock_was_an_hour_fast(directory):
    with mock.patch("time.time_ns", lambda now=time.time_ns: now() + 3600 * 10**9):
        attempt(write, directory, range(20), 1)
    attempt(write, directory, range(10, 15), 2)
    return {"loss": flat(1, 10) + flat(2, 10, 15)}


@case
def a_loop_cell_runs_again(directory):
    def work():
        series = MonitorSeries("loss", Monitor(directory), interval=10, verbose=False)
        for index in [*range(1000), *range(25)]:
            series.add(index, 1.0)

    (said,) = attempt(work)
    assert "make the monitors again" in said
    return {"loss": flat(1, 9, 1000, 10)}


def notebook(directory, kept):
    monitors = []
    for last, value, every in ((40, 1, 10), (25, 2, 20)):
        monitor = monitors[0] if kept and monitors else Monitor(directory)
        monitors = [monitor]
        loss, error = MonitorSeries("loss", monitor, verbose=False), MonitorSeries("error", monitor, verbose=False)
        for index in range(last):
            loss.add(index, value)
            if (index + 1) % every == 0:
                error.add(index, value)


for kept in (False, True):
    CASES[f"a_notebook_makes_its_series_again_{kept}"] = lambda directory, kept=kept: (
        attempt(notebook, directory, kept) and {"loss": flat(2, 25), "error": [(19, 2)]}
    )


@case
def a_script_that_makes_a_monitor_for_each_validation(directory):
    def work():
        loss = MonitorSeries("loss", Monitor(directory), verbose=False)
        for index in range(12):
            loss.add(index, 1.0)
            if index % 4 == 3:
                error = MonitorSeries("error", Monitor(directory), verbose=False)
                for batch in range(8):
                    error.add(batch, index)

    assert len(attempt(work)) == 1
    return {"loss": flat(1, 12), "error": flat(11, 8)}


@case
def a_writer_for_each_point(directory):
    def work():
        for step in range(30):
            with SummaryWriter(directory) as writer:
                writer.add_scalar("loss", 1, step)

    assert not attempt(work) and len(event_files(directory)) == 1
    return {"loss": flat(1, 30)}


@case
def a_parent_logs_before_and_after_its_child(directory):
    def work():
        writer = SummaryWriter(directory)
        log = lambda *span: [writer.add_scalar("loss", 1, step) for step in range(*span)]  # noqa: E731
        log(50)
        child = multiprocessing.get_context("fork").Process(target=log, args=(50, 100))
        child.start()
        child.join()
        log(100, 200)

    assert not attempt(work)
    return {"loss": flat(1, 200)}


@case
def a_parent_and_its_worker_take_slow_turns(directory):
    """The pauses let the directory's time of change settle, from when on a process looks around less."""

    def work():
        writer = SummaryWriter(directory)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            for step, in_worker in enumerate([False, False, True, True, False, False, True, True, False]):
                time.sleep(0.07)
                pool.apply(_log_one, (writer, step)) if in_worker else _log_one(writer, step)

    assert not attempt(work)
    return {"loss": flat(2, 9)}


@case
def after_tensorboardx(directory):
    def work():
        with tensorboardX.SummaryWriter(str(directory)) as writer:
            for step in range(20):
                writer.add_scalar("loss", 1, step)

    attempt(work)
    attempt(write, directory, range(10, 12), 2)
    return {"loss": flat(1, 10) + flat(2, 10, 12)}


@case
def a_rerun_with_another_rate(directory):
    attempt(train, directory, 0, 20, 1, rate=0.1)
    assert len(attempt(train, directory, 0, 10, 5, rate=0.5)) == 1
    return {"loss": flat(5, 10)}


@case
def a_resume_with_another_rate(directory):
    attempt(train, directory, 0, 20, 1, rate=0.1)
    attempt(train, directory, 15, 18, 5, rate=0.5)
    return {"loss": flat(1, 15) + flat(5, 15, 18)}


def trial(directory, rate, curve=0, name=None):
    writer = SummaryWriter(directory)
    for step in range(curve):
        writer.add_scalar("loss", rate * 10, step)
    writer.add_hparams({"lr": rate}, {"loss": rate * 10}, name=name)
    return writer


@case
def a_rerun_that_logs_its_rate_last(directory):
    for rate in (0.1, 0.5):
        attempt(trial, directory, rate, curve=5)
    return {"loss": flat(5, 6)}


@case
def a_new_writer_with_another_rate(directory):
    attempt(lambda: [trial(directory, rate, curve=5) for rate in (0.1, 0.5)])
    return {"loss": flat(5, 6)}


@case
def trials_with_results_only(directory):
    for rate in (0.1, 0.5):
        attempt(trial, directory, rate)
    return {"loss": [(0, 5)]}


@case
def trials_of_the_same_name(directory):
    for rate in (0.1, 0.5):
        attempt(trial, directory, rate, name="trial")
    attempt(write, directory, [0], 1, ["other"])
    return {"other": [(0, 1)]}


@case
def an_evaluation_with_its_own_settings(directory):
    attempt(train, directory, 0, 20, 1, rate=0.1)
    attempt(trial, directory, 0.5, script="evaluate.py")
    return {"loss": flat(1, 20)}


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    return tmp_path_factory.mktemp("reruns")


@pytest.fixture(scope="module")
def outcomes(top):
    found = {}
    for name, function in CASES.items():
        try:
            found[name] = function(top / name)
        except AssertionError as error:
            found[name] = error
    return found


@pytest.fixture(scope="module", params=LOADERS)
def board(request, top, outcomes):
    with tensorboard(top, request.param) as board:
        yield board


@pytest.mark.parametrize("name", CASES)
def test_read_run_the_accumulator_and_the_text_files(name, top, outcomes):
    expected = outcomes[name]
    if isinstance(expected, AssertionError):
        raise expected
    assert curves(top / name) == accumulated_curves(top / name) == expected
    for tag in expected:
        if text := lines(top / name / f"{tag}.series.txt"):
            assert text == expected[tag]


@pytest.mark.parametrize("name", CASES)
def test_tensorboard(name, board, outcomes):
    assert served_curves(board, name) == outcomes[name]


def test_the_new_kind_is_shown(board):
    assert len(board.get("plugin/histograms/histograms", run="a_tag_changes_its_kind", tag="w")) == 3


@pytest.mark.parametrize("name", [name for name in CASES if "rate" in name or "trials" in name or "settings" in name])
def test_each_result_is_beside_its_own_settings(name, board, top):
    rows = {run: row for run, row in hparams_rows(board).items() if run.split("/")[0] == name}
    assert sorted((settings["lr"], metrics["loss"]) for settings, metrics in rows.values()) == [(0.1, 1), (0.5, 5)]
    assert {f"{name}/{run}".rstrip("/."): log.hparams for run, log in read_runs(top / name).items() if log.hparams} == {
        run: settings for run, (settings, _) in rows.items()
    }


@pytest.mark.parametrize("loader", LOADERS)
def test_a_running_tensorboard_follows_a_resume_and_a_rerun(loader):
    def others(first, last, value):
        train("log", first, last, value, every=10)
        writer = SummaryWriter("log")
        writer.add_text("note", f"run {value}", last - 1)

    attempt(others, 0, 50, 1)
    with tensorboard("log", loader, "--reload_interval", "1") as board:
        attempt(train, "log", 25, 40, 2, every=20)
        expected = {"loss": flat(1, 25) + flat(2, 25, 40), "error": [(9, 1), (19, 1), (39, 2)]}
        wait_for(lambda: served_curves(board, ".") == expected, 30)
        attempt(others, 0, 10, 3)
        wait_for(lambda: served_curves(board, ".") == {"loss": flat(3, 10), "error": [(9, 3)]}, 30)
        wait_for(lambda: [each["step"] for each in board.get("plugin/text/text", run=".", tag="note")] == [9], 30)


def test_steps_out_of_order_are_kept_with_one_warning():
    (said,) = attempt(write, "log", [0, 3, 1, 2, 4, 0], 1)
    assert "step 1 comes after step 3" in said and "--load_fast false" in said
    assert [step for step, _ in curves("log")["loss"]] == [0, 0, 1, 2, 3, 4]


def _log_one(writer, step):
    (SummaryWriter(writer) if isinstance(writer, str) else writer).add_scalar("loss", 2, step)
    time.sleep(0.003)


@pytest.mark.parametrize("own_writers", [False, True])
@pytest.mark.parametrize("rerun", [False, True])
def test_a_pools_workers_log_one_tag(own_writers, rerun):
    def work():
        writer = "log" if own_writers else SummaryWriter("log")
        with multiprocessing.get_context("fork").Pool(4) as pool:
            pool.starmap(_log_one, [(writer, step) for step in range(200)], chunksize=1)
            pool.close()
            pool.join()  # Or a worker may be killed before its last look at the others' files.

    if rerun:
        attempt(write, "log", range(300), 1)
    said = [line for line in attempt(work) if "replaces" not in line]
    # Workers that begin their files at the same instant may each take theirs for the second, whose owner speaks.
    assert 1 <= len(said) <= (3 if own_writers else 1)
    assert all("mixed steps" in line and "directory of its own" in line for line in said)
    assert curves("log")["loss"] == sorted(accumulated_curves("log")["loss"]) == flat(2, 200)


def test_a_neighbour_that_has_long_been_there_may_begin_to_mix_steps(warned):
    writer = SummaryWriter("log")
    writer.add_scalar("loss", 1, 0)
    ours = event_files("log")
    attempt(write, "log", [0], 1, tags=["other"])
    (theirs,) = set(event_files("log")) - set(ours)
    for step in range(1, 4):
        time.sleep(0.06)  # Until the directory's modification time can be trusted.
        writer.add_scalar("loss", 1, step)
    assert not warned()
    with open(theirs, "ab") as file:  # This leaves the directory unchanged.
        file.write(scalar.record("loss", 2, 1, time.time()))
    time.sleep(0.06)
    writer.add_scalar("loss", 1, 4)
    assert len(warned()) == 1 and "mixed steps" in warned()[0]


def test_a_rerun_takes_no_event_from_a_process_that_still_logs():
    writer = SummaryWriter("log")
    for step in range(5):
        writer.add_scalar("loss", 1, step)
    attempt(write, "log", range(3), 2, script=sys.argv[0])
    writer.add_scalar("late", 1, 5)
    assert curves("log") == {"loss": flat(2, 3), "late": [(5, 1)]}


@pytest.mark.parametrize(
    ("content", "kept", "cause"),
    [
        ("0 1\n1 1\n5 1\n".encode("utf-16"), [], "not UTF-8"),
        (b"0 1\n1 0,5\n5 1\n", [(0, 1)], "a.series.txt:2: got '1 0,5'; expected 2 numbers"),
        (b"0,1\n1,1\n5,1\n", [(0, 1), (1, 1)], None),
        (b"0 1\r1 1\r5 1\r", [(0, 1), (1, 1)], None),
    ],
)
def test_a_resume_over_an_odd_text_file(content, kept, cause, warned):
    Path("log").mkdir()
    Path("log/a.series.txt").write_bytes(content)
    MonitorSeries("a", Monitor("log")).add(2, 5)
    assert lines("log/a.series.txt") == curves("log")["a"] == [*kept, (2, 5)]
    assert [path.read_bytes() for path in Path("log/replaced").rglob("a.series.txt")] == [content]
    assert any(cause in said for said in warned()) if cause else len(warned()) == 1


def test_a_resume_moves_the_later_pictures_and_logs_the_stock_ones():
    def work(kind, monitor, first, last):
        pictures = kind("in put", monitor("log"), interval=10, num_images=1)
        for index in range(first, last):
            pictures.add(index, np.random.rand(1, 1, 4, 4))

    attempt(work, stock.MonitorImage, stock.Monitor, 0, 50)
    attempt(work, MonitorImage, Monitor, 15, 25)
    assert list(read_run("log").images("in put/0")) == [0, 9, 19]
    assert sorted(os.listdir("log/in-put")) == [f"{step:06d}-000.png" for step in (0, 9, 19)]
    assert len(list(Path("log/replaced").rglob("*.png"))) == 4


@pytest.mark.parametrize(
    ("first", "with_series", "expected"),
    [(1000, True, [1099, 1199]), (1000, False, [1199]), (1050, True, [1099, 1199]), (0, False, [99, 199])],
)
def test_a_timer_that_is_called_now_and_then(first, with_series, expected):
    def work(first, last):
        now = [0.0]
        with mock.patch.object(stock, "time", mock.Mock(time=lambda: now[0])):
            monitor = Monitor("log")
            timer, loss = MonitorTimeElapsed("time", monitor, 1), MonitorSeries("loss", monitor, verbose=False)
            for index in range(first, last):
                now[0] += 0.5
                if with_series:
                    loss.add(index, 1.0)
                if index % 100 == 99:
                    timer.add(index)

    attempt(work, 0, 1100)
    attempt(work, first, first // 100 * 100 + 200)
    assert [point for point in curves("log")["time"] if point[0] >= first] == [(step, 0.5) for step in expected]
    assert [row[0] for row in lines("log/time.timer.txt")] == [step for step, _ in curves("log")["time"]]


def test_nnabla_cli_trains_twice_into_one_folder():
    for epochs, cost in ((5, 1), (3, 2)):
        with open("monitoring_report.yml", "a") as report:
            report.writelines(f"{epoch}:\n  cost: {cost}\n" for epoch in range(epochs))
        attempt(convert_tree, ".")
        assert curves(".") == accumulated_curves(".") == {"cost": flat(cost, epochs)}


def test_wandbs_live_sync_takes_our_names():
    import platform

    write("log", [0], 1)
    seconds, host = event_files("log")[0].name.split("tfevents.")[1].split(".", 1)
    assert abs(int(seconds) - time.time()) < 60 and host.startswith(f"{platform.node()}.")
