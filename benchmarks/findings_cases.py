"""The trainings of the findings benchmark, and which half of the networks the rules were tuned on."""

from __future__ import annotations

from typing import NamedTuple

HALVES = {
    "tuning": ("mlp", "deep_mlp", "convnet_bn", "unrolled_rnn", "attention", "mlp_gan"),
    "held-out": ("dropout_mlp", "plain_convnet", "resnet_bn", "lstm", "transformer", "conv_gan"),
}
SOLVERS = ("Adam", "Momentum", "RMSprop", "Sgd", "AdamW")
SEEDS = (0, 1, 2)

_ALL = {*HALVES["tuning"], *HALVES["held-out"]}
_SUPERVISED = _ALL - {"mlp_gan", "conv_gan"}
_CLASSIFIERS = _SUPERVISED - {"dropout_mlp"}
_REAL_INPUT = _ALL - {"attention", "transformer"}
_NORMALIZED_FIRST = {"convnet_bn", "resnet_bn"}  # The input's size cancels out, so raw pixels train as scaled ones do.
_DEEP = {"deep_mlp", "plain_convnet"}  # With no normalisation and no shortcut, which would cure these faults.

# Each variant of findings_scripts/planted_training.py: the cause that it plants, and the networks that can have it.
VARIANTS: dict[str, tuple[str | None, set[str]]] = {
    "NaN in the data, late": ("non_finite", _REAL_INPUT),
    "root of zero": ("non_finite", {"mlp", "attention", "resnet_bn", "transformer"}),
    "rate × 300": ("learning_rate_too_high", _ALL),
    "rate × 300, late": ("learning_rate_too_high", _SUPERVISED),
    "rate ÷ 10,000": ("learning_rate_too_low", _ALL),
    "sigmoids": ("vanishing_gradients", _DEEP),
    "small weights": ("vanishing_gradients", _DEEP),
    "large weights": ("exploding_gradients", _DEEP),
    "negative bias": ("dead_units", _ALL),
    "negative bias, late": ("dead_units", {"mlp", "convnet_bn", "dropout_mlp", "resnet_bn"}),
    "saturated tanh": ("saturated_units", {"mlp", "unrolled_rnn", "dropout_mlp"}),
    "left out of the solver": ("not_trained", _ALL),
    "cut off": ("not_trained", _SUPERVISED),
    "no zero_grad": ("stale_gradients", _ALL),
    "no zero_grad, late": ("stale_gradients", {"mlp", "attention", "lstm", "resnet_bn"}),
    "pixels to 255": ("input_scale", _REAL_INPUT - _NORMALIZED_FIRST),
    "divided twice": ("input_scale", {"mlp", "convnet_bn", "lstm", "plain_convnet"}),
    "same batch": ("constant_input", _ALL),
    "same batch, late": ("constant_input", {"mlp", "attention", "plain_convnet", "transformer"}),
    "labels from 1": ("bad_labels", _CLASSIFIERS),
    "softmax before the loss": ("double_softmax", _CLASSIFIERS),
    "few noisy samples": ("overfitting", {"mlp", "deep_mlp", "plain_convnet", "dropout_mlp"}),
    "slow loader": ("slow_data", {"mlp", "dropout_mlp"}),
    "plain": (None, _ALL),
    "rate × 3": (None, _SUPERVISED),
    "rate ÷ 10": (None, _ALL),
    "warm-up and decay": (None, _ALL),
    "frozen layer": (None, _ALL),
    "sparse ReLUs": (None, {"mlp", "convnet_bn", "attention", "dropout_mlp", "resnet_bn", "transformer"}),
    "graph divides pixels": (None, _REAL_INPUT),
    "batch norm divides pixels": (None, _NORMALIZED_FIRST),
    "accumulation": (None, {"mlp", "convnet_bn", "mlp_gan", "dropout_mlp", "lstm", "conv_gan"}),
    "loss scaling": (None, _ALL),
    "decay and clipping": (None, _SUPERVISED),
    "rare head": (None, _SUPERVISED),
}


class Case(NamedTuple):
    network: str
    variant: str
    solver: str
    seed: int

    @property
    def planted(self) -> str | None:
        return VARIANTS[self.variant][0]


def cases(half: str) -> list[Case]:
    """Every variant on every network that can have it, with three seeds. The solvers take turns."""
    triples = [
        (network, variant, seed)
        for network in HALVES[half]
        for variant, (_, networks) in VARIANTS.items()
        if network in networks
        for seed in SEEDS
    ]
    return [
        Case(network, variant, SOLVERS[number % len(SOLVERS)], seed)
        for number, (network, variant, seed) in enumerate(triples)
    ]
