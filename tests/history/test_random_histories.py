"""Random fresh runs, resumes, evaluations and kills in one directory, against a simple model."""

import random
import shutil
from typing import NamedTuple

import pytest
from attempts import accumulated_curves, attempt, curves, lines, served_curves
from server import LOADERS, tensorboard

from nnabla_tensorboard import Monitor, MonitorHistogram, MonitorSeries, read_run

SEEDS, ACTIONS, EPOCH = range(25), 6, 10


class Plan(NamedTuple):
    first: int
    last: int
    value: int
    means_over: int  # The loss series' interval.
    validates_every: int
    writes_every: int
    histogram_every: int
    killed: bool


def train(directory, plan):
    monitor = Monitor(directory)
    loss = MonitorSeries("loss", monitor, plan.means_over, verbose=False)
    error, by_epoch = (MonitorSeries(name, monitor, verbose=False) for name in ("error", "epoch"))
    weights = MonitorHistogram("weights", monitor, plan.histogram_every, verbose=False)
    for index in range(plan.first, plan.last):
        loss.add(index, plan.value)
        weights.add(index, [plan.value])
        if index % plan.writes_every == 0:
            monitor.writer.add_scalar("rate", plan.value, index)
        if (index + 1) % plan.validates_every == 0:
            error.add(index, plan.value)
        if (index + 1) % EPOCH == 0:
            by_epoch.add(index // EPOCH, plan.value)


def evaluate(directory, tag, step, value):
    MonitorSeries(tag, Monitor(directory), verbose=False).add(step, value)


class Model:
    """A tag that a process logs loses its points from where that process began to count."""

    def __init__(self):
        self.points = {}
        self.events_only = set()  # The last, unfinished interval of a run is in no text file.

    def log(self, tag, start, steps, value):
        self.points[tag] = [point for point in self.points.get(tag, []) if point[0] < start]
        self.points[tag] += [(step, value) for step in steps]

    def train(self, plan):
        """Returns the tags that got no index, with their counts' starts."""
        indices, due, flushed = range(plan.first, plan.last), [], -1
        for index in indices:
            if index - flushed >= plan.means_over:
                due.append(flushed := index)
        if flushed < indices[-1] and not plan.killed:
            due.append(indices[-1])
            self.events_only.add((indices[-1], plan.value))
        self.log("loss", plan.first, due, plan.value)
        self.log("weights", plan.first, [i for i in indices if not i or not (i + 1) % plan.histogram_every], plan.value)
        late = {
            "rate": (plan.first, [i for i in indices if i % plan.writes_every == 0]),
            "error": (plan.first, [i for i in indices if (i + 1) % plan.validates_every == 0]),
            "epoch": (plan.first // EPOCH, [i // EPOCH for i in indices if (i + 1) % EPOCH == 0]),
        }
        for tag, (start, steps) in late.items():
            if steps:
                self.log(tag, start, steps, plan.value)
        return {tag: start for tag, (start, steps) in late.items() if not steps}

    def curves(self):
        return {tag: points for tag, points in self.points.items() if points and tag != "weights"}


def play(seed, top):
    """Returns the model after each action, by the name of a copy of the directory."""
    rng, model, reached, states = random.Random(seed), Model(), 0, {}
    directory = top.parent / f"live-{seed}"
    for value in range(1, ACTIONS + 1):
        action = rng.choice(["fresh", "resume", "resume", "evaluation"]) if reached else "fresh"
        if action == "evaluation":
            tag, step = rng.choice(["score", "error"]), rng.randrange(reached)
            attempt(evaluate, directory, tag, step, value, script="evaluate.py")
            model.log(tag, step, [step], value)
        else:
            first = 0 if action == "fresh" else rng.randint(2, max(2, reached))
            intervals = [rng.choice(choices) for choices in ([1, 3, 7], [5, 8, 30], [1, 4, 25], [9, 13])]
            plan = Plan(first, first + rng.choice([1, 2, 6, 25, 70]), value, *intervals, rng.random() < 0.4)
            attempt(train, directory, plan, killed=plan.killed)
            reached = plan.last
            # A tag that got no index keeps all before the start. Of the rest, it may lose what is known to be stale.
            for tag, start in model.train(plan).items():
                before, found = model.points.get(tag, []), curves(directory).get(tag, [])
                assert set(found) <= set(before), (seed, plan, tag)
                assert [p for p in found if p[0] < start] == [p for p in before if p[0] < start], (seed, plan, tag)
                model.points[tag] = found
        name = f"{seed}-{value}"
        shutil.copytree(directory, top / name, ignore=shutil.ignore_patterns("replaced"))
        states[name] = model.curves(), [step for step, _ in model.points["weights"]], set(model.events_only)
    return states


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    return tmp_path_factory.mktemp("histories") / "states"


@pytest.fixture(scope="module")
def states(top):
    return {name: state for seed in SEEDS for name, state in play(seed, top).items()}


def test_read_run_the_accumulator_and_the_text_files_agree_with_the_model(top, states):
    for name, (expected, histograms, events_only) in states.items():
        assert curves(top / name) == accumulated_curves(top / name) == expected, name
        run = read_run(top / name)
        assert (list(run.histograms("weights")) if "weights" in run.tags else []) == histograms, name
        for tag in ("loss", "error", "epoch", "score"):
            points = [point for point in expected.get(tag, []) if tag != "loss" or point not in events_only]
            assert lines(top / name / f"{tag}.series.txt") == points, (name, tag)


@pytest.mark.parametrize("loader", LOADERS)
def test_both_loaders_agree_with_the_model(loader, top, states):
    with tensorboard(top, loader) as board:
        scalars, histograms = (board.get(f"plugin/{page}/tags") for page in ("scalars", "histograms"))
        board.tags = lambda page, run: set(scalars.get(run, ()))  # One listing, in place of one for each run.
        for name, (expected, steps, _) in states.items():
            assert served_curves(board, name) == expected, name
            if steps or "weights" in histograms.get(name, ()):
                served = board.get("plugin/histograms/histograms", run=name, tag="weights")
                assert [step for _, step, _ in served] == steps, name
