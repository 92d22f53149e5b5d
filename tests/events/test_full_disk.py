"""Writes that fail, under RLIMIT_FSIZE in a real process."""

from pathlib import Path

import pytest
from server import LOADERS, tensorboard
from support import decode, event_files, python, script, steps

SET_UP = """
import resource

def limit(size=resource.RLIM_INFINITY):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

monitor = Monitor("log")
series, timer = MonitorSeries("a", monitor, verbose=False), MonitorTimeElapsed("t", monitor, 1, verbose=False)
image = MonitorImageTile("image", monitor, interval=10, verbose=False)

def train(*span):
    for step in range(*span):
        series.add(step, 0.123456)
        timer.add(step)
        image.add(step, np.random.rand(1, 1, 16, 16))
"""


def run(code):
    result = python(script(SET_UP + code))
    return result.stdout + result.stderr


@pytest.mark.parametrize("loader", LOADERS)
def test_one_warning_and_every_event_once_the_disk_is_back(loader):
    code = """
train(10)
limit(0)
train(10, 50)
try:
    monitor.flush()
except OSError as error:
    print("flush:", error)
limit()
train(50, 60)
monitor.flush()
monitor.close()
"""
    said = run(code)
    assert said.count("File too large. Training goes on") == 1 and "lost" not in said
    assert "124 events are not yet written" in said and len(event_files("log")) == 2
    assert steps("log", "a") == list(range(60)) and steps("log", "image") == [0, 9, 19, 29, 39, 49, 59]
    with tensorboard("log", loader) as board:
        assert [step for step, _ in board.scalars("a")] == list(range(60))


def test_a_limit_that_tears_records_lines_and_pictures():
    said = run(
        "limit(os.path.getsize(__file__) + 3)\ntrain(300)\nlimit(100)\ntrain(300, 310)\nlimit()\ntrain(310, 320)"
    )
    assert said.count("Training goes on") == 1 and "lost" not in said
    assert steps("log", "a") == steps("log", "t") == list(range(320))
    lines = Path("log/a.series.txt").read_text().splitlines()
    assert {line.split(" ", 1)[1] for line in lines} == {"0.123456"} and lines[-1].startswith("319 ")
    assert all(decode(path.read_bytes()).shape == (17, 17) for path in Path("log/image").iterdir())


def test_held_events_are_written_unasked():
    run("limit(0)\ntrain(5)\nlimit()\ntime.sleep(1.1)\ntrain(5, 6)\nos._exit(0)")
    assert steps("log", "a") == list(range(6))


@pytest.mark.parametrize("ending", ["monitor.close()", ""])
def test_close_or_exit_says_how_many_were_lost(ending):
    said = run(f"train(10)\nlimit(0)\ntrain(10, 15)\n{ending}")
    assert said.count("15 events could not be written") == 1 and steps("log", "a") == list(range(10))


def test_no_more_than_64_mib_are_held():
    code = """
limit(0)
for step in range(70):
    monitor.writer.add_text("text", "x" * (2**20 - 100), step)
limit()
monitor.close()
"""
    assert "6 events could not be written" in run(code) and steps("log", "text") == list(range(64))
