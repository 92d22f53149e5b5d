"""Rules about the size of the updates. No learning rate is right or wrong in itself, so they look at its effect."""

from __future__ import annotations

import math
from statistics import median, median_low

from .._watchers.evidence import Evidence, Look
from . import thresholds as limit
from .signs import Looks, Sign, is_stuck, lasted, number, recent_loss, span
from .units import Silent, dead_layers, saturated_layers


def _strides(look: Look) -> list[float]:
    ratios = (kernel.change / kernel.weights for kernel in look.kernels if kernel.weights > 0)
    return [ratio for ratio in ratios if math.isfinite(ratio)]


def stride(look: Look) -> float:
    """The median layer's, because one that starts near zero changes by its own size at any rate."""
    return median_low(_strides(look) or [0.0])


def learning_rate_too_high(looks: Looks, evidence: Evidence) -> Sign | None:
    recent = [look for look in looks if looks[-1].age - look.age <= limit.STRIDE_MEMORY]
    onset = next((index for index, look in enumerate(recent) if stride(look) >= limit.STRIDE_LARGE), None)
    if onset is None:
        return None
    since = recent[onset:]
    harm, sure = _harm(looks, since, evidence)
    return Sign(
        None,
        f"The learning rate, {since[0].rate:g}, is too high: one update changed a typical "
        f"layer's weights by {number(100 * stride(since[0]))}% of their size. {harm}",
        "Lower the learning rate tenfold or more, or warm it up. A sound update changes the weights by 0.1% to 1%.",
        max(1, since[0].age),  # What the first look shows was there before any update.
        sure,
    )


def _harm(looks: Looks, since: Looks, evidence: Evidence) -> tuple[str, bool]:
    """What has followed the first large stride, and whether that is enough to blame it."""
    wrecking = max(map(stride, since)) >= limit.STRIDE_WRECKING
    # If the rate has jumped between two looks, the first of `since` is wrecked already.
    just_before = looks[max(0, len(looks) - len(since) - 1)]
    start = min(just_before.loss or 0, since[0].loss or 0, key=abs)
    untrained = max(abs(start), abs(looks[0].loss or 0), looks[0].chance or 0)
    peak = max((look.loss for look in since if look.loss is not None and math.isfinite(look.loss)), default=0)
    blown_up = peak > limit.LOSS_BLOWN_UP * untrained > 0
    overflowed = evidence.non_finite and not evidence.non_finite.in_data
    rose = f"The loss then rose from {number(start)} to {number(peak)}."

    def struck(layers: list[Silent]) -> Silent | None:
        later = (layer for layer in layers if layer.looks[0].age >= max(1, since[0].age))
        return next((layer for layer in later if lasted(layer.looks, limit.UNITS_PATIENCE, evidence)), None)

    if blown_up and (overflowed or (wrecking and peak > limit.LOSS_WRECKED * untrained)):
        return rose, True
    if wrecking and overflowed:
        return "The values then overflowed.", True
    if dead := struck(dead_layers(looks)):
        return f"Then {dead.share:.0%} of the units of {dead.units.layer} died.", True
    if flat := struck(saturated_layers(looks, limit.SATURATED)):
        return f"Then {flat.share:.0%} of the values of {flat.units.layer} saturated.", is_stuck(looks, evidence)
    if blown_up and lasted(since, limit.RECOVERY_PATIENCE, evidence):
        return f"{rose} It has not recovered.", (recent_loss(looks) or 0) >= limit.LEARNED * untrained
    return "", False


def learning_rate_too_low(looks: Looks, evidence: Evidence) -> Sign | None:
    # A rate that has risen is warming up. One that has once moved the weights has been lowered on purpose.
    if any(look.rate > looks[0].rate or not _hardly_moves(look) for look in looks) or not is_stuck(looks, evidence):
        return None
    # A large network learns well with small strides, so the loss must have little to gain from them too.
    gain = median(sum(kernel.gradient * kernel.change for kernel in look.kernels) for look in looks)
    if not gain < limit.GAIN_SMALL * abs(recent_loss(looks) or 0):
        return None
    look = looks[-1]
    return Sign(
        None,
        f"The learning rate, {look.rate:g}, is too low: an update changes no layer's weights by more than "
        f"{number(100 * max(_strides(look)))}% of their size, and after {span(looks)} steps the loss is still "
        f"{number(recent_loss(looks) or 0)}.",
        "Raise the learning rate a hundredfold or more. A sound update changes the weights by 0.1% to 1%.",
        looks[0].age,
        lasted(looks, limit.SLOW_PATIENCE, evidence),
    )


def _hardly_moves(look: Look) -> bool:
    has_gradient = any(kernel.gradient > 0 for kernel in look.kernels)
    return has_gradient and max(_strides(look), default=math.inf) < limit.STRIDE_SMALL
