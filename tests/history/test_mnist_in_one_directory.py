"""The MNIST example: fresh, killed, resumed, and run again with another rate, all in one directory."""

import functools
import os
import shutil
from pathlib import Path
from unittest import mock

import mnist_data
import mnist_train
import numpy as np
import pytest
from attempts import attempt, curves, hparams_rows, lines, served_curves
from server import LOADERS, tensorboard

from nnabla_tensorboard import read_run

STAGES = {  # Arguments, and the iteration at which it is killed.
    "killed": (["--max-iter", "999"], 250),
    "resumed": (["--max-iter", "300", "--resume"], None),
    "again": (["--max-iter", "120", "--learning-rate", "0.004"], None),
}


def train(directory, arguments, fatal, digits):
    add = mnist_train.MonitorTimeElapsed.add
    arguments = mnist_train.parse_args(["--batch-size", "4", "--monitor-path", str(directory), *arguments])
    with mock.patch.object(
        mnist_train.MonitorTimeElapsed, "add", lambda m, i: os._exit(0) if i == fatal else add(m, i)
    ):
        mnist_train.train(arguments, *digits)


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    top, rng = tmp_path_factory.mktemp("mnist"), np.random.default_rng(0)
    digits = [mnist_data.Digits(rng.integers(256, size=(8, 1, 28, 28)), rng.integers(10, size=(8, 1)))] * 2
    for stage, (arguments, fatal) in STAGES.items():
        attempt(functools.partial(train, top / "live", arguments, fatal, digits))
        shutil.copytree(top / "live", top / "stages" / stage)
    return top / "stages"


EXPECTED = {
    "killed": (0.002, [*range(9, 250, 10)], [99, 199]),
    "resumed": (0.002, [*range(9, 200, 10), *range(200, 300, 10), 299], [99, 199, 299]),
    "again": (0.004, [*range(9, 120, 10)], [99, 119]),
}


@pytest.mark.parametrize("stage", STAGES)
def test_read_run_and_the_text_files(stage, top):
    (rate, losses, tests), found, run = EXPECTED[stage], curves(top / stage), read_run(top / stage)
    assert run.hparams["learning_rate"] == rate
    assert [[step for step, _ in found[tag]] for tag in ("Training loss", "Test error")] == [losses, tests]
    text = lines(top / stage / "Training-loss.series.txt")
    np.testing.assert_allclose(found["Training loss"][: len(text)], text, rtol=1e-5)
    assert max(step for points in found.values() for step, _ in points) == losses[-1]
    assert max(run.images("input images")) <= losses[-1]


def test_what_the_rerun_replaced_is_whole(top):
    (old,) = [path for path in Path(top, "again/replaced").iterdir() if any(path.glob("*tfevents*"))]
    assert curves(old) == curves(top / "resumed") and read_run(old).hparams["learning_rate"] == 0.002


@pytest.mark.parametrize("loader", LOADERS)
def test_tensorboard(loader, top):
    with tensorboard(top, loader) as board:
        rows = hparams_rows(board)
        for stage, (rate, _, _) in EXPECTED.items():
            assert served_curves(board, stage) == curves(top / stage)
            assert rows[stage][0]["learning_rate"] == rate
            assert rows[stage][1]["Test error"] == curves(top / stage)["Test error"][-1][1]
