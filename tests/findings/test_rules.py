"""The rules and the judge, on made-up evidence. Nothing here runs a network."""

import math

import numpy as np
import pytest
from support import python

from nnabla_tensorboard._findings.judge import RULES, Judge
from nnabla_tensorboard._findings.losses import is_loss
from nnabla_tensorboard._findings.signs import listed
from nnabla_tensorboard._watchers.evidence import (
    Doubled,
    Evidence,
    Feed,
    Flow,
    Idle,
    Kernel,
    Labels,
    Look,
    NonFinite,
    Point,
    Timing,
    Units,
    Why,
)
from nnabla_tensorboard._watchers.evidence_schedule import LookSchedule

CHANCE = math.log(10)


@pytest.fixture
def shared_cores():
    """No time is measured here, so the real thresholds hold."""


def feed(age, **changes):
    return Feed("fc1", "fc1/W", (32, 8), False, -3.0, 3.0, 1.0, fingerprint=age)._replace(**changes)


def flows(*gradients, shared=False):
    return tuple(Flow(f"fc{n + 1}", "W" if shared else f"W{n}", n, each) for n, each in enumerate(gradients))


def kernels(stride, gradient=1.0):
    return tuple(Kernel(f"W{n}", 10.0, 10 * stride, gradient) for n in range(3))


def relu(*awake, name="fc1/ReLU"):
    return Units(name, 32, active=np.isin(np.arange(40), awake))


def tanh(share):
    return Units("fc1/Tanh", 32, saturated=share)


def labels(values, classes=10):
    return (Labels("loss", classes, np.array(values), np.full(len(values), 3)),)


def healthy(age):
    return Look(
        age,
        0.01,
        CHANCE * 0.97**age,
        CHANCE,
        feeds=(feed(age),),
        labels=labels(range(10)),
        flows=flows(0.3, 0.5, 0.7, 1),
        units=(relu(*range(30)),),
        kernels=kernels(0.003),
    )


def judged(changes=lambda age: {}, steps=60, first_step=0, also=lambda evidence: None):
    judge, evidence = Judge(), Evidence(first_step, looks={"sgd": []})
    for age in range(steps):
        evidence.age = age
        evidence.looks["sgd"].append(healthy(age)._replace(**changes(age)))
        also(evidence)
        judge.examine(evidence)
    evidence.ended = True
    judge.examine(evidence)
    return judge


def kinds(*arguments, **options):
    return [finding.kind for finding in judged(*arguments, **options).findings]


def idle(why, pretrained=False):
    return {"idle": tuple(Idle(f"conv2/conv/{name}", "conv2", why, pretrained) for name in "Wb")}


STUCK = {"loss": CHANCE}
PIXELS = {"low": 0.0, "high": 255.0, "size": 78.0}
FAULTS = {
    "pixels": ("input_scale", lambda age: {"feeds": (feed(age, **PIXELS),)}),
    "late pixels": ("input_scale", lambda age: {"feeds": (feed(age, **PIXELS),)} if age > 30 else {}),
    "divided twice": ("input_scale", lambda age: {"feeds": (feed(age, low=0.0, high=0.004, size=0.001),)}),
    "one batch": ("constant_input", lambda age: {"feeds": (feed(0),)}),
    "a GAN's one real batch": ("constant_input", lambda age: {"feeds": (feed(0), feed(age, layer="fc1_1"))}),
    "labels from 1": ("bad_labels", lambda age: {"labels": labels(range(1, 11))}),
    "labels from -1": ("bad_labels", lambda age: {"labels": labels(range(-1, 9))}),
    "signs as targets": ("bad_labels", lambda age: {"labels": labels([-1, 1], None)}),
    "softmax": ("double_softmax", lambda age: {"doubled": (Doubled("Softmax", "Softmax", "loss"),)}),
    "no zero_grad": ("stale_gradients", lambda age: {"stale": age > 0}),
    "no solver": ("not_trained", lambda age: idle(Why.NO_SOLVER)),
    "cut off": ("not_trained", lambda age: idle(Why.BLOCKED)),
    "unused": ("not_trained", lambda age: idle(Why.UNUSED)),
    "wrecked": ("learning_rate_too_high", lambda age: {"kernels": kernels(2), "loss": 500 if age else CHANCE}),
    "never recovers": ("learning_rate_too_high", lambda age: {"kernels": kernels(0.3), "loss": 9 if age == 1 else 2.3}),
    "crawling": ("learning_rate_too_low", lambda age: {"kernels": kernels(1e-6), **STUCK}),
    "fading": ("vanishing_gradients", lambda age: {"flows": flows(*(0.2**n for n in range(6, 0, -1))), **STUCK}),
    "growing": ("exploding_gradients", lambda age: {"flows": flows(500, 100, 20, 4, 1), "kernels": kernels(0.01, 99)}),
    "dead": ("dead_units", lambda age: {"units": (relu(1, 2),)}),
    "dead late": ("dead_units", lambda age: {"units": (relu(),)} if age > 40 else {}),
    "saturated": ("saturated_units", lambda age: {"units": (tanh(0.8),)}),
    "saturated late": ("saturated_units", lambda age: {"units": (tanh(0.95 if age > 20 else 0.1),), **STUCK}),
}
LOOK_ALIKES = {
    "plain": lambda age: {},
    "token ids": lambda age: {"feeds": (feed(age, ids=True, **PIXELS),)},
    "one outlier": lambda age: {"feeds": (feed(age, **PIXELS),)} if age == 7 else {},
    "sparse input": lambda age: {"feeds": (feed(age, low=0.0, high=1.0, size=0.003),)},
    "a table beside the batch": lambda age: {"feeds": (feed(age), feed(0, layer="positions", kernel="other"))},
    "a batch for ten steps": lambda age: {"feeds": (feed(age // 10),)},
    "a whole data set": lambda age: {"feeds": (feed(0, shape=(2000, 8)),)},
    "noise drawn in the graph": lambda age: {"feeds": (feed(age, fingerprint=None),)},
    "padding": lambda age: {"labels": labels(range(-1, 10))},
    "noisy targets": lambda age: {"labels": labels([0, 1.2], None)},
    "one zero_grad skipped": lambda age: {"stale": age == 1},
    "a pretrained part": lambda age: idle(Why.NO_SOLVER, pretrained=True),
    "a rare head": lambda age: idle(Why.UNUSED) if age < 50 else {},
    "an overshoot": lambda age: {"kernels": kernels(0.3), "loss": 9} if age == 1 else {},
    "a wild first update": lambda age: {0: {"kernels": kernels(0.9)}, 1: {"loss": 9}}.get(age, {}),
    "a layer that starts at zero": lambda age: {
        "kernels": (*kernels(0.003), Kernel("head", 1e-3, 1e-2, 1)),
        "flows": flows(3e-8, 5e-8, 7e-8, 1),
        **STUCK,
    },
    "warm-up": lambda age: {"rate": 1e-9 * (age + 1), "kernels": kernels(1e-7), **STUCK},
    "decay to zero": lambda age: {"rate": 0.01 * 0.5**age, "kernels": kernels(0.003 * 0.5**age), **STUCK},
    "fine-tuning": lambda age: {"kernels": kernels(1e-6), "loss": 0.2},
    "a large network": lambda age: {"kernels": kernels(3e-5, gradient=30), **STUCK},
    "early time steps": lambda age: {"flows": flows(*(0.2**n for n in range(9, 0, -1)), shared=True), **STUCK},
    "batch norms": lambda age: {"flows": flows(500, 100, 20, 4, 1), "kernels": kernels(0.01, 99), "normalized": True},
    "sparse ReLUs": lambda age: {"units": (relu(age % 40),)},
    "saturated by learning": lambda age: {"units": (tanh(min(0.95, age / 30)),)},
    "swinging losses": lambda age: {"loss": 0.1 + 9 * (age % 3), "chance": None},
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_once(name):
    kind, changes = FAULTS[name]
    assert kinds(changes) == [kind]


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_what_only_looks_like_a_fault_gets_no_finding(name):
    assert kinds(LOOK_ALIKES[name]) == []


def test_the_message_has_the_place_and_the_evidence():
    (finding,) = judged(FAULTS["no solver"][1]).findings
    assert finding.layer == "conv2"
    assert str(finding).startswith(
        "Step 9: conv2 is not being trained. It gets a gradient, but no solver holds conv2/conv/W or conv2/conv/b.\n"
        "Call solver.set_parameters() after the whole network is built."
    )


def test_a_loss_that_never_had_its_turn_is_named_only_at_the_end():
    (finding,) = judged(lambda age: idle(Why.UNUSED), 120).findings
    assert (finding.kind, finding.step) == ("not_trained", 119)


def test_a_resumed_run_is_not_taken_for_an_untrained_one():
    def converged(age):
        return {"kernels": kernels(1e-7), "loss": 0.3, "chance": None, "units": (tanh(0.7),)}

    assert kinds(converged, first_step=5000) == []
    assert kinds(converged) == ["saturated_units"]


def collapse(age):
    """Large strides kill the units, after which nothing moves."""
    if age < 3:
        return {"kernels": kernels(0.4), **STUCK}
    return {"kernels": kernels(0), "units": (relu(), relu(name="fc2/ReLU")), **STUCK}


def test_symptoms_are_folded_into_their_cause():
    judge = judged(collapse)
    (finding,) = judge.findings
    assert finding.kind == "learning_rate_too_high" and "100% of the units of fc1/ReLU died" in finding.message
    assert judge.symptoms == {"dead_units": "learning_rate_too_high"}
    assert kinds(lambda age: {**collapse(age), **FAULTS["pixels"][1](age)}) == ["input_scale"]


def test_a_symptom_waits_for_a_cause_that_takes_longer_to_prove():
    assert kinds(lambda age: {"feeds": (feed(0),), "units": (relu(),)}) == ["constant_input"]
    assert kinds(lambda age: {"feeds": (feed(age * (age > 15)),), "units": (relu(),)}) == ["dead_units"]


def test_of_two_faults_that_explain_each_other_the_earlier_is_the_cause():
    growing, wrecked = FAULTS["growing"][1], FAULTS["wrecked"][1]
    assert kinds(lambda age: {**growing(age), **wrecked(age), "kernels": kernels(2, 99)}) == ["exploding_gradients"]
    blown = {"flows": flows(1e5, 1e4, 1e3, 100, 10, 1), "kernels": kernels(2, 99)}
    assert kinds(lambda age: {**wrecked(age), **(blown if age > 1 else {})}) == ["learning_rate_too_high"]


def test_unrelated_faults_are_each_reported_and_many_layers_are_one_finding():
    judge = judged(lambda age: {"stale": True, **idle(Why.NO_SOLVER)})
    assert [finding.kind for finding in judge.findings] == ["stale_gradients", "not_trained"]
    (finding,) = judged(lambda age: {"units": tuple(relu(name=f"r{n}") for n in range(9))}).findings
    assert finding.layer == "r0" and "r1, r2, r3 and 5 more" in finding.message


@pytest.mark.parametrize("in_data, causes", [(False, ["learning_rate_too_high"]), (True, [])])
def test_a_nan_is_reported_after_its_cause(in_data, causes):
    def nan_at_3(evidence):
        evidence.non_finite = NonFinite(3, "fc1", "A NaN.", in_data) if evidence.age >= 3 else None

    def overflowing(age):
        return {"kernels": kernels(1.5)} if age < 3 else {"loss": math.nan, "kernels": kernels(math.nan)}

    assert kinds(overflowing, also=nan_at_3) == [*causes, "non_finite"]


def with_series(validation, training=lambda age: 2 * 0.98**age, names=("Validation loss", "Training loss"), every=10):
    def log(evidence):
        age = evidence.age
        evidence.series.setdefault(names[1], []).append(Point(age, age, training(age)))
        if age % every == 0:
            evidence.series.setdefault(names[0], []).append(Point(age, age // every, validation(age)))

    return kinds(steps=150, also=log)


def test_overfitting():
    def turning(age):
        return 1 + abs(age - 40) / 100

    assert with_series(turning) == ["overfitting"]
    assert with_series(turning, names=("valLoss", "other loss")) == ["overfitting"]  # Against the loss that is trained.
    assert with_series(turning, training=turning) == []
    assert with_series(lambda age: 3 if age == 140 else 1) == []
    assert with_series(lambda age: 2 if age < 20 else 0.02 + age / 5000) == []


@pytest.mark.parametrize("every", [1, 10])
def test_noise_is_not_overfitting(every):
    for seed in range(10):
        noisy = np.random.default_rng(seed).normal(1, 0.2, 151)
        assert with_series(noisy.__getitem__, every=every) == []


@pytest.mark.parametrize(
    "timing, expected",
    [
        (lambda age: Timing(0.01, 0.05), ["slow_data"]),
        (lambda age: Timing(0.05, 0.01), []),
        (lambda age: Timing(0.0002, 0.001), []),
        (lambda age: Timing(0.01, 5 if age % 10 == 0 else 0.001), []),
    ],
)
def test_slow_data(timing, expected):
    assert kinds(also=lambda evidence: evidence.timings.append(timing(evidence.age))) == expected


def test_names():
    assert all(map(is_loss, ["Training loss", "val_mse", "loss/D", "trainLoss"]))
    assert not any(map(is_loss, ["glossary size", "Test accuracy"]))
    assert [listed("abcde"[:count], "or") for count in (1, 3, 5)] == ["a", "a, b or c", "a, b, c or 2 more"]


def test_looks_thin_out_even_if_every_step_surprises():
    schedule, looks = LookSchedule(100), []
    for age in range(20_000):
        schedule.look_closely(age)
        if schedule.is_due(age):
            schedule.looked(age)
            looks.append(age)
    assert looks[:5] == [0, 1, 2, 3, 4] and len(looks) < 700 and max(np.diff(looks)) == 100


def test_there_are_fifteen_rules_and_they_need_no_nnabla():
    assert len({rule.kind for rule in RULES}) == 15
    code = "import sys, nnabla_tensorboard._findings.judge; print(*sys.modules)"
    assert "nnabla" not in python("-c", code).stdout.split()
