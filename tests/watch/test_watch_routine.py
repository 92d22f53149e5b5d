"""The shortcut for quiet steps changes nothing that is logged or found, whatever interrupts it."""

import functools

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import nnabla.solvers as S
import numpy as np
import pytest
from support import logged, steps
from trainings import mlp, solver_for, step

import nnabla_tensorboard as tb
from nnabla_tensorboard._watch import logbook
from nnabla_tensorboard._watch.routine import Routine

STEPS, LATE = 95, 60  # Nothing is due at step 60, and the findings do not look there.


def train(event, directory):
    nn.clear_parameters()
    nn.seed(0)
    rng = np.random.default_rng(0)
    x, scale, shift = nn.Variable((8, 4)), nn.Variable((1, 1)), nn.Variable((1, 1))
    early = PF.affine(x, 4, name="early") if event == "an unlinked layer" else x
    y = mlp(early.get_unlinked_variable(need_grad=False)).apply(persistent=True)
    loss = F.mean(((y - x) ** 2 * scale + scale) ** 0.5) + F.mean(PF.affine(y, 1, name="aside") ** 2)
    other_loss, solver, second = F.mean(F.log(y**2 + shift)), solver_for(), S.Sgd(0.01)
    second.set_parameters({"W": nn.get_parameters()["aside/affine/W"]})
    computed, sink = [early, loss] if event == "an unlinked layer" else [loss], F.sink(loss.apply(persistent=True))
    first, written = 1000 if event == "a resume" else 0, []
    with tb.Monitor(directory) as monitor, tb.watch(monitor, 25, system=event == "nothing") as watcher:
        own = tb.MonitorParameters("own", monitor, LATE + 1)
        series = tb.MonitorSeries("loss", monitor, 10, verbose=False)
        for i in range(STEPS):

            def has(name, lasting=False, i=i):
                return event == name and (i >= LATE if lasting else i == LATE)

            x.d = rng.normal(size=x.shape) * (255 if has("raw input", lasting=True) else 1)
            scale.d = 0 if has("a NaN gradient") else -1 if has("a NaN loss") else 1
            shift.d = -99 if has("a NaN in another loss") else 1
            rise = np.clip(i - LATE, 0, 4) / 100 if event == "accumulation" else 0
            solver.set_learning_rate(30 if has("a wild rate", lasting=True) else 0.01 + rise)
            if has("fewer parameters"):
                solver.remove_parameters(["fc2/affine/W", "fc2/affine/b"])
            if not has("no zero_grad", lasting=True):
                solver.zero_grad()
            is_scaled = has("loss scaling", lasting=True) or (event == "a sink and one scaled step" and i == 73)
            for _ in range(4 if event == "accumulation" else 1):
                nn.forward_all([sink] if "sink" in event and i >= 70 else computed, clear_no_need_grad=True)
                loss.backward(64 if is_scaled else 1, clear_buffer=True)
            if "another loss" in event and i % 6 == 0:
                other_loss.forward()
                other_loss.backward()
            own.add(first + i)
            if is_scaled:
                solver.scale_grad(1 / 64)
            solver.weight_decay(1e-4)
            if event == "a jump and a check" and i == 76:  # It is due at once, and the layers of step 74 are long past.
                series.add(100, loss)
                solver.check_nan_grad()
            if has("a second solver, first", lasting=True):
                second.update()
            solver.update()
            if event == "a second solver" and i >= LATE:
                second.update()
            if event != "rare indices" or i % 10 == 0:
                series.add(first + i + (7 if has("skipped indices", lasting=True) else 0), loss)
            if i in (74, 75, 76):
                written.append(steps(directory, "parameters/records"))
            if event == "validation" and i % 7 == 0:
                loss.forward(clear_buffer=True)
            for _ in range(6 if "sink" in event and i == 73 else 0):  # A validation that looks like training.
                other_loss.forward()
        looks = watcher._diagnosis._evidence.looks
    assert not watcher._training.failed and not watcher._diagnosis.failed
    shown = {
        tag: [(at, None if tag.startswith(("time/", "system/")) else value.SerializeToString()) for at, value in points]
        for tag, points in logged(directory).items()
        if "setup" not in tag
    }
    return shown, watcher.findings, repr(looks), written


@pytest.mark.parametrize(
    ("event", "found"),
    [
        ("nothing", None),
        ("a resume", None),
        ("skipped indices", None),
        ("rare indices", None),
        ("validation", None),
        ("accumulation", None),
        ("a sink", None),
        ("a sink and one scaled step", None),
        ("another loss", None),
        ("a second solver", None),
        ("a second solver, first", None),
        ("a jump and a check", None),
        ("loss scaling", None),
        ("an unlinked layer", "not_trained"),
        ("a NaN in another loss", "non_finite"),
        ("fewer parameters", "not_trained"),
        ("a NaN gradient", "non_finite"),
        ("a NaN loss", "non_finite"),
        ("a wild rate", "learning_rate_too_high"),
        ("raw input", "input_scale"),
        ("no zero_grad", "stale_gradients"),
    ],
)
def test_all_is_as_without_the_shortcut(event, found, monkeypatch):
    monkeypatch.setattr(logbook, "MonitorSystem", functools.partial(tb.MonitorSystem, every=0))
    taken, after_update = [], Routine.after_update
    monkeypatch.setattr(Routine, "after_update", lambda routine: taken.append(after_update(routine)))
    quick = train(event, "quick")
    assert len(taken) > 20 or event == "an unlinked layer"  # The findings follow that one at every step.
    monkeypatch.setattr(Routine, "take", lambda *_: False)
    assert quick == train(event, "full")
    assert next((finding.kind for finding in quick[1]), None) == found


def test_a_loss_may_grow_to_several_numbers(warned):
    x = nn.Variable((1, 4)).apply(d=1)
    loss, solver = PF.affine(x, 1) ** 2, solver_for()
    with tb.watch("log", 5, findings=False, system=False):
        for i in range(35):
            if i == 32:
                x.reset_shape((3, 4), force=True)
                x.d = 1
                loss.visit(lambda function: function.setup(function.inputs, function.outputs))
            step(loss, solver)
    assert not warned() and steps("log", "parameters/records")[-1] == 34
