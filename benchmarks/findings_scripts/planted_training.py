"""A plain NNabla training, healthy or with one planted fault. It knows nothing of nnabla_tensorboard.

Usage: planted_training.py NETWORK VARIANT SOLVER SEED DIRECTORY
"""

from __future__ import annotations

import sys
import time
from typing import Callable

import nnabla as nn
import nnabla.functions as F
import nnabla.solvers as S
import numpy as np
from nnabla.monitor import Monitor, MonitorSeries
from planted_networks import CLASSES, NETWORKS, TOKENS, Layers

BATCH, LATE, LOSS_SCALE = 16, 70, 1024
RATES = {"Adam": 2e-3, "Momentum": 0.02, "RMSprop": 1e-3, "Sgd": 0.1, "AdamW": 1e-3}


class Training:
    def __init__(self, network: str, variant: str, solver: str, seed: str, directory: str) -> None:
        self.network, self.variant, self.solver_name = NETWORKS[network], variant, solver
        self.rng = np.random.RandomState(int(seed))
        np.random.seed(int(seed))
        nn.seed(int(seed))
        self.layers = Layers(variant, self.rng)
        self.centres = self.rng.randn(CLASSES, *self.network.shape)
        self.x, self.label = nn.Variable((BATCH, *self.network.shape)), nn.Variable((BATCH, 1))
        self.steps = 300 if variant == "few noisy samples" else 160 if variant.endswith("late") else 100
        self.samples = self.draw(96, wrong=0.5)
        self.monitor = Monitor(directory)

    def draw(self, count: int, wrong: float = 0.05) -> tuple[np.ndarray, np.ndarray]:
        """Samples around their class's centre, of which the share `wrong` have a random label."""
        classes = self.rng.randint(CLASSES, size=count)
        x = 0.6 * self.centres[classes] + 0.8 * self.rng.randn(count, *self.network.shape)
        if self.network.task == "tokens":
            x = self.rng.randint(TOKENS // 2, size=x.shape) + classes[:, None] * (TOKENS // 2 // CLASSES)
        classes = np.where(self.rng.rand(count) < wrong, self.rng.randint(CLASSES, size=count), classes)
        return x, classes[:, None]

    def has(self, variant: str, step: int) -> bool:
        return self.variant == variant or (self.variant == f"{variant}, late" and step >= LATE)

    def load(self, step: int) -> None:
        x, label = self.draw(BATCH)
        if self.variant == "few noisy samples":
            chosen = self.rng.choice(96, BATCH, replace=False)
            x, label = self.samples[0][chosen], self.samples[1][chosen]
        if self.variant in ("pixels to 255", "graph divides pixels", "batch norm divides pixels"):
            x = np.clip(128 + 48 * x, 0, 255)
        if self.variant == "divided twice":
            x = x / 255**2
        if self.variant == "NaN in the data, late" and step == LATE:
            x.flat[3] = np.nan
        if self.variant == "slow loader":
            time.sleep(0.02)
        if step == 0 or not self.has("same batch", step):
            self.x.d, self.label.d = x, label + (self.variant == "labels from 1")

    def score(self, x: nn.Variable, width: int) -> tuple[nn.Variable, nn.Variable]:
        features = self.layers.link(self.network.body(x, self.layers))
        return features, self.layers.dense(features, width, "head")

    def input(self) -> nn.Variable:
        return (self.x - 128) / 48 if self.variant == "graph divides pixels" else self.x

    def make_solver(self, prefix: str = "") -> S.Solver:
        parameters = {name: each for name, each in nn.get_parameters().items() if name.startswith(prefix)}
        if self.variant == "left out of the solver":
            parameters = {name: each for name, each in parameters.items() if "middle/" not in name}
        solver = getattr(S, self.solver_name)(RATES[self.solver_name])
        solver.set_parameters(parameters)
        return solver

    def build(self, make: Callable[[], list[nn.Variable]]) -> list[nn.Variable]:
        losses = make()
        if self.variant == "frozen layer":
            for name, parameter in nn.get_parameters().items():
                parameter.need_grad = "first/" not in name
            losses = make()
        return losses

    def shift_bias(self, step: int) -> None:
        shifts = {("negative bias", 0): -30, ("negative bias, late", LATE): -30, ("sparse ReLUs", 0): -0.3}
        if (self.variant, step) in shifts:
            biases = [each for name, each in nn.get_parameters().items() if "middle/" in name and "/b" in name[-5:]]
            biases[-1].d += shifts[self.variant, step]

    def rate(self, step: int) -> float:
        factor = {"rate ÷ 10,000": 1e-4, "rate × 3": 3, "rate ÷ 10": 0.1}.get(self.variant, 1)
        if self.has("rate × 300", step):
            factor = 300
        if self.variant == "warm-up and decay":
            factor = min(step / 40, max(0, 90 - step) / 50) ** 2
        return RATES[self.solver_name] * factor

    def update(self, solver: S.Solver, loss: nn.Variable, step: int) -> None:
        solver.set_learning_rate(self.rate(step))
        if not self.has("no zero_grad", step):
            solver.zero_grad()
        passes = 3 if self.variant == "accumulation" else 1
        scale = LOSS_SCALE if self.variant == "loss scaling" else 1
        for _ in range(passes):
            self.load(step)
            loss.forward(clear_no_need_grad=True)
            loss.backward(scale, clear_buffer=True)
        if passes * scale > 1:
            solver.scale_grad(1 / (passes * scale))
        if self.variant == "decay and clipping":
            solver.weight_decay(1e-3)
            solver.clip_grad_by_norm(0.5)
        solver.update()

    def supervised_losses(self) -> list[nn.Variable]:
        regression = self.network.task == "regression"
        features, y = self.score(self.input(), 1 if regression else CLASSES)
        if self.variant == "softmax before the loss":
            y = F.softmax(y)
        loss = F.mean(F.squared_error(y, self.label) if regression else F.softmax_cross_entropy(y, self.label))
        if self.variant == "root of zero":
            loss = loss + 1e-3 * F.mean(F.abs(y - y) ** 0.5)
        if self.variant != "rare head":
            return [loss]
        return [loss, loss + 0.1 * F.mean(F.squared_error(self.layers.dense(features, 1, "rare"), self.label))]

    def train_supervised(self) -> None:
        losses = self.build(self.supervised_losses)
        solver = self.make_solver()
        training = MonitorSeries("Training loss", self.monitor, interval=10, verbose=False)
        validation = MonitorSeries("Validation loss", self.monitor, interval=1, verbose=False)
        held_back = [self.draw(BATCH) for _ in range(4)]
        for step in range(self.steps):
            self.shift_bias(step)
            loss = losses[-1 if step % 45 == 44 else 0]
            self.update(solver, loss, step)
            training.add(step, loss.d.copy())
            if step % 15 == 0 and self.variant in ("plain", "few noisy samples", "rate × 3"):
                validation.add(step, np.mean([self.evaluate(losses[0], *batch) for batch in held_back]))

    def evaluate(self, loss: nn.Variable, x: np.ndarray, label: np.ndarray) -> float:
        self.x.d, self.label.d = x, label
        loss.forward(clear_buffer=True)
        return float(loss.d)

    def gan_losses(self) -> list[nn.Variable]:
        with nn.parameter_scope("generator"):
            fake = self.network.generator(F.randn(shape=(BATCH, 8)), self.layers).apply(persistent=True)
        with nn.parameter_scope("discriminator"):
            images = (fake, fake.get_unlinked_variable(need_grad=False), self.input())
            fooled, false, true = (self.score(each, 1)[1] for each in images)

        def judged(logits: nn.Variable, target: int) -> nn.Variable:
            return F.mean(F.sigmoid_cross_entropy(logits, F.constant(target, logits.shape)))

        return [judged(fooled, 1), judged(false, 0) + judged(true, 1)]

    def train_gan(self) -> None:
        losses = self.build(self.gan_losses)
        names = ("generator", "discriminator")
        solvers = [self.make_solver(name) for name in names]
        series = [MonitorSeries(f"{name} loss", self.monitor, interval=10, verbose=False) for name in names]
        for step in range(self.steps):
            self.shift_bias(step)
            for solver, loss, each in zip(solvers, losses, series):
                self.update(solver, loss, step)
                each.add(step, loss.d.copy())


if __name__ == "__main__":
    training = Training(*sys.argv[1:])
    (training.train_gan if training.network.task == "gan" else training.train_supervised)()
