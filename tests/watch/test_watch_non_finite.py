"""A NaN is named where it began, and an overflow that the script skips is no alarm."""

import gc

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import pytest
from nnabla.experimental.mixed_precision_training import DynamicLossScalingUpdater
from support import steps, text
from trainings import batch, mlp, regression, solver_for, step

import nnabla_tensorboard as tb

TAG = "activations/first non-finite value"


def alarms(warned):
    return [each for each in warned() if "Step " in each]


def train(loss, spoil, at=7):
    solver, series = solver_for(), tb.MonitorSeries("loss", monitor := tb.Monitor("log"), verbose=False)
    with tb.watch(monitor, findings=False, system=False):
        for i in range(100, 110):
            if i == 100 + at:
                spoil()
            step(loss, solver)
            series.add(i, 0.0)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("data", "is in the input x, which fc1/affine/Affine reads"),  # A ReLU hides it from the loss.
        ("weights", "is in the parameter fc2/affine/W"),
        ("forward", "is made by loss/Log (Log), in the forward pass"),
        ("backward", "gradient of fc2/affine/W has a NaN or infinity. It is made in the backward pass"),
    ],
)
def test_watch_names_the_origin_once(fault, words, warned):
    x, shift, scale = batch(), nn.Variable((1, 1)).apply(d=1), nn.Variable((1, 1)).apply(d=1)
    squares = mlp(x) ** 2
    loss = F.mean(F.log(squares + shift)) + F.mean((squares * scale + scale) ** 0.5)
    spoilers = {
        "data": lambda: x.d.__setitem__((0, 0), np.nan),
        "weights": lambda: nn.get_parameters()["fc2/affine/W"].d.fill(np.nan),
        "forward": lambda: shift.d.fill(-99),
        "backward": lambda: scale.d.fill(0),
    }
    train(loss, spoilers[fault])
    (alarm,) = alarms(warned)
    assert "Step 107" in alarm and words in alarm and words in text("log", TAG) and steps("log", TAG) == [107]


def test_an_attention_mask_is_not_blamed(warned):
    mask = nn.Variable.from_numpy_array(np.float32([[0, 0, 0, -np.inf]]))
    factor = nn.Variable((1, 1)).apply(d=1)
    attention = F.softmax(mlp(batch()) + mask)
    loss = F.mean((F.log(attention + factor) + 1) ** 2)
    train(loss, lambda: factor.d.fill(-9))
    (alarm,) = alarms(warned)
    assert "Step 107" in alarm and "Log" in alarm and "Softmax" not in alarm


def test_an_output_that_cannot_be_computed_again_is_named_as_a_suspect(warned):
    shift = nn.Variable((1, 1)).apply(d=1)
    loss = F.mean((F.log(F.rand(shape=(8, 4)) + shift) + mlp(batch())) ** 2)
    train(loss, lambda: shift.d.fill(-9))
    (alarm,) = alarms(warned)
    assert "or by a function before it whose output NNabla has freed" in alarm and "Log" in alarm


@pytest.mark.parametrize("watcher", ["watch", "check_finite"])
@pytest.mark.parametrize("real", ["forward", "backward"])
def test_a_deliberate_overflow_is_silent_and_the_real_nan_after_it_is_not(watcher, real, warned):
    x, scale = batch(), nn.Variable((1, 1)).apply(d=1)
    loss = F.mean((1e6 * (mlp(x) ** 2 + 1) * scale) ** 0.5) * 1e3
    updater = DynamicLossScalingUpdater(solver_for(rate=1e-9), loss, lambda: None, scale=2.0**120, N=1)
    monitor = tb.Monitor("log")
    watching = tb.watch(monitor, 2, findings=False, system=False) if watcher == "watch" else monitor
    activations = tb.MonitorActivations("a", monitor, loss, 2, check_finite=watcher != "watch")
    with watching:
        for i in range(9):
            if i == 8:
                assert updater.scale < 2.0**115 and not warned()
                scale.d = -1 if real == "forward" else 0
            with activations.capture(i):
                updater.update()
    (alarm,) = alarms(warned)
    assert "Step 8" in alarm and f"{real} pass" in alarm


def test_an_overflow_that_reaches_the_update_is_an_alarm(warned):
    _, loss, solver = regression()
    monitor = tb.MonitorActivations("a", tb.Monitor("log"), loss := loss * 1e9, check_finite=True)
    solver.zero_grad()
    with monitor.capture(1):
        loss.forward()
        loss.backward(1e38)
    assert not warned()
    solver.update()
    assert "Step 1" in warned()[0] and "backward pass" in warned()[0]


def test_check_finite_under_auto_forward_points_to_add(warned):
    monitor = tb.MonitorActivations("a", tb.Monitor("log"), check_finite=True)
    with monitor.capture(1):
        with nn.auto_forward():
            logs = F.log(PF.affine(batch(), 2) ** 2 - 99)
            loss = F.mean(logs**2)
        loss.backward()
    monitor.add(1, loss)
    pointer, alarm = warned()
    assert "add(index, outputs)" in pointer and "(Log), in the forward pass" in alarm


@pytest.mark.parametrize("watcher", ["watch", "check_finite"])
def test_no_steps_input_is_kept_alive(watcher, warned):
    _, _, solver = regression()
    monitor = tb.MonitorActivations("a", tb.Monitor("log"), check_finite=True)
    watching = tb.watch("log", 2, findings=False, system=False) if watcher == "watch" else tb.Monitor("log")
    users = nn.get_parameters()["fc1/affine/W"]
    with watching:
        for i in range(1, 30):
            x = batch(i).apply(need_grad=True)
            with monitor.capture(i):
                step(F.mean(F.affine(x, users) ** 2), solver)
        gc.collect()
        assert len(users.function_references) <= 1 and not warned()
        assert sum(type(each) is nn.Variable and each.shape == x.shape for each in gc.get_objects()) < 8
