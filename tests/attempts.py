"""Runs a function as a script of its own would run, and reads a directory in every way that people do."""

import logging
import os
import sys
import tempfile
import traceback
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from nnabla_tensorboard import read_run
from nnabla_tensorboard._support import process


def attempt(work, *arguments, script="train.py", killed=False, **options):
    """In a fork, which saves the seconds that importing NNabla takes. Returns the package's warnings."""
    with tempfile.TemporaryDirectory() as folder:
        said = Path(folder, "said")
        pid = os.fork()
        if not pid:
            status = 1
            try:
                sys.argv = [script]
                logging.getLogger("nnabla_tensorboard").addHandler(logging.FileHandler(said))
                work(*arguments, **options)
                if not killed:
                    process._run_exit_hooks()
                status = 0
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(status)
        assert os.waitpid(pid, 0)[1] == 0
        return said.read_text().splitlines()


def curves(directory):
    run = read_run(directory)
    scalars = {tag: run.scalars(tag) for tag, kind in run.tags.items() if kind == "scalar"}
    return {tag: list(zip(curve.steps.tolist(), curve.values.tolist())) for tag, curve in scalars.items()}


def served_curves(board, run):
    return {tag: points for tag in board.tags("scalars", run) if (points := board.scalars(tag, run))}


def accumulated_curves(directory):
    events = EventAccumulator(str(directory), {"scalars": 0}).Reload()
    found = {tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
    return {tag: points for tag, points in found.items() if points}


def lines(path):
    text = Path(path).read_text() if Path(path).exists() else ""
    return [tuple(map(float, line.split())) for line in text.splitlines()]


def hparams_rows(board):
    """Each run's settings and metrics, as the HParams page has them."""
    request = '{"allowedStatuses": ["STATUS_UNKNOWN", "STATUS_SUCCESS"], "sliceSize": 999}'
    return {
        session["name"]: (group["hparams"], {each["name"]["tag"]: each["value"] for each in session["metricValues"]})
        for group in board.get("plugin/hparams/session_groups", request=request)["sessionGroups"]
        for session in group["sessions"]
    }
