"""Rules about nonlinearities that pass no gradient."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._watchers.evidence import Evidence, Look, Units
from . import thresholds as limit
from .signs import Looks, Sign, is_fresh, is_stuck, lasted, listed, span, streak


class Silent(NamedTuple):
    """A layer, and the latest looks in which `share` of it passed no gradient."""

    units: Units
    share: float
    looks: list[Look]


def _same(units: Units, look: Look) -> Units | None:
    return next((each for each in look.units if each.layer == units.layer), None)


def dead_layers(looks: Looks) -> list[Silent]:
    """A unit is dead if no input of any of the looks has woken it. A sparse one wakes sooner or later."""
    found = []
    for units in looks[-1].units:
        if units.active is None or units.active.size < limit.DEAD_UNITS:
            continue
        woken, seen = np.zeros_like(units.active), []
        for look in reversed(looks):
            earlier = _same(units, look)
            if not earlier or earlier.active is None or earlier.active.shape != woken.shape:
                break
            if np.count_nonzero(woken | earlier.active) > (1 - limit.DEAD) * woken.size:
                break
            woken |= earlier.active
            seen.append(look)
        if seen:
            found.append(Silent(units, 1 - woken.mean(), seen[::-1]))
    return found


def saturated_layers(looks: Looks, share: float) -> list[Silent]:
    def since(units: Units) -> list[Look]:
        return streak(looks, lambda look: (earlier := _same(units, look)) and (earlier.saturated or 0) >= share)

    return [
        Silent(units, units.saturated or 0, since(units))
        for units in looks[-1].units
        if (units.saturated or 0) >= share
    ]


def dead_units(looks: Looks, evidence: Evidence) -> Sign | None:
    def is_sure(layer: Silent) -> bool:
        enough = layer.units.samples * len(layer.looks) >= limit.DEAD_SAMPLES
        hopeless = layer.share == 1 or len(layer.looks) == len(looks)
        return enough and lasted(layer.looks, limit.UNITS_PATIENCE if hopeless else limit.REVIVAL_PATIENCE, evidence)

    if not (dead := dead_layers(looks)):
        return None
    first = max(dead, key=is_sure)
    return Sign(
        first.units.layer,
        f"{first.share:.0%} of the units of {first.units.layer} are dead: no input has made them fire in "
        f"{span(first.looks)} steps, so they pass no gradient.{_others(dead, first)}",
        "Look for a negative bias or bad initial weights before it. A lower learning rate, batch normalization "
        "or leaky_relu keeps units alive.",
        first.looks[0].age,
        is_sure(first),
    )


def saturated_units(looks: Looks, evidence: Evidence) -> Sign | None:
    from_start = saturated_layers(looks, limit.SATURATED_AT_START) if is_fresh(looks, evidence) else []
    layers = [layer for layer in from_start if len(layer.looks) == len(looks)]
    # A network that has learned its task may saturate as much as it likes.
    if not layers and is_stuck(looks, evidence):
        layers = saturated_layers(looks, limit.SATURATED)
    if not layers:
        return None
    first = max(layers, key=lambda layer: lasted(layer.looks, limit.UNITS_PATIENCE, evidence))
    return Sign(
        first.units.layer,
        f"{first.units.layer} is saturated: for {span(first.looks)} steps, about {first.share:.0%} of its values "
        f"lie on the flat ends, where under a tenth of the gradient passes.{_others(layers, first)}",
        "Its input is too large. Use smaller initial weights, such as the default ones, or normalise before it.",
        first.looks[0].age,
        lasted(first.looks, limit.UNITS_PATIENCE, evidence),
    )


def _others(layers: list[Silent], first: Silent) -> str:
    names = [layer.units.layer for layer in layers if layer is not first]
    return f" The same goes for {listed(names)}." if names else ""
