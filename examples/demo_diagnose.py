"""One healthy training and six with an ordinary mistake, each under `watch`, which names it."""

from __future__ import annotations

import argparse
from pathlib import Path

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import nnabla.solvers as S
import numpy as np

from nnabla_tensorboard import Monitor, MonitorSeries, name_scope, watch

RUNS = ("healthy", "left-out", "no-zero-grad", "unscaled", "high-rate", "sigmoids", "nan")


def network(x: nn.Variable, run: str) -> nn.Variable:
    activation = F.sigmoid if run == "sigmoids" else F.relu
    h = activation(PF.convolution(x, 8, (3, 3), stride=(2, 2), name="conv1"))
    h = activation(PF.convolution(h, 12, (3, 3), name="conv2"))
    for number in range(3, 8):
        h = activation(PF.affine(h, 48, name=f"fc{number}"))
    return PF.affine(h, 4, name="head")


@name_scope("loss")
def cross_entropy(logits: nn.Variable, label: nn.Variable, run: str) -> nn.Variable:
    if run == "nan":  # Right on paper. But as the network grows sure of itself, a probability rounds to zero.
        return -F.mean(F.sum(F.one_hot(label, logits.shape[1:]) * F.log(F.softmax(10 * logits)), axis=1))
    return F.mean(F.softmax_cross_entropy(logits, label))


def train(directory: Path, run: str) -> None:
    nn.clear_parameters()
    nn.seed(0)
    rng = np.random.default_rng(0)
    patterns = rng.normal(size=(4, 1, 9, 9))
    x, label = nn.Variable((32, 1, 9, 9)).apply(name="x"), nn.Variable((32, 1)).apply(name="label")
    loss = cross_entropy(network(x, run), label, run)

    parameters = nn.get_parameters()
    if run == "left-out":
        parameters = {name: each for name, each in parameters.items() if not name.startswith("conv2")}
    solver = S.Adam(0.3) if run == "high-rate" else S.Momentum(0.02)
    solver.set_parameters(parameters)

    with Monitor(directory) as monitor, watch(monitor, interval=20):
        losses = MonitorSeries("loss", monitor, interval=5, verbose=False)
        for i in range(200):
            label.d = classes = rng.integers(4, size=(32, 1))
            x.d = (patterns[classes[:, 0]] + rng.normal(0, 0.7, x.shape)) * (100 if run == "unscaled" else 1)
            if run != "no-zero-grad" or i == 0:
                solver.zero_grad()
            loss.forward(clear_no_need_grad=True)
            loss.backward(clear_buffer=True)
            solver.update()
            losses.add(i, loss)
            if not np.isfinite(loss.d):
                break


def main(logdir: Path) -> None:
    for run in RUNS:
        print(f"\n== {run}", flush=True)
        train(logdir / run, run)
    print(f"\nTo list them again: nnabla-tensorboard findings {logdir}\nTo look: tensorboard --logdir {logdir}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", type=Path, default="tmp.diagnose")
    main(parser.parse_args().logdir)
