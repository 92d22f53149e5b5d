"""Rules about the gradient's way from the last layer to the first.

They read the gradient at each layer's output. The weights' own gradients hide both faults, because what shrinks the
gradient on its way back also shrinks the activations on their way forward.
"""

from __future__ import annotations

import itertools
import math
from typing import Iterable, NamedTuple

from .._watchers.evidence import Evidence, Flow, Look
from . import thresholds as limit
from .signs import Looks, Sign, is_fresh, is_stuck, lasted, number, streak


class Slope(NamedTuple):
    first: Flow
    last: Flow


def _strongest_by_depth(flows: Iterable[Flow]) -> list[Flow]:
    strongest = {flow.depth: flow for flow in sorted(flows, key=lambda flow: (flow.depth, flow.gradient))}
    return list(strongest.values())


def _rise(flows: list[Flow]) -> float:
    """By what factor the highest gradient so far rises. A side branch with little gradient counts for nothing."""
    peaks = list(itertools.accumulate((flow.gradient for flow in flows), max))
    if not peaks or not all(0 < peak < math.inf for peak in peaks):
        return 1.0
    return math.prod(min(after / before, limit.ONE_LAYER) for before, after in zip(peaks, peaks[1:]))


def fading(look: Look) -> Slope | None:
    # A recurrent layer's early time steps get little gradient in any healthy network: shared weights count once.
    depths = {flow.kernel: flow.depth for flow in sorted(look.flows, key=lambda flow: -flow.depth)}
    flows = _strongest_by_depth(flow._replace(depth=depths[flow.kernel]) for flow in look.flows)
    return Slope(flows[0], flows[-1]) if _rise(flows) >= limit.FADING else None


def growth(look: Look, least: float) -> Slope | None:
    flows = _strongest_by_depth(look.flows)
    # A gradient that grows from next to nothing, or is clipped, harms nothing.
    if _rise(flows[::-1]) >= least and any(kernel.gradient > kernel.weights > 0 for kernel in look.kernels):
        return Slope(max(flows, key=lambda flow: flow.gradient), flows[-1])
    return _growth_in_a_loop(look, flows[-1]) if flows else None


def _growth_in_a_loop(look: Look, last: Flow) -> Slope | None:
    """What happens inside PF.rnn and its kin shows only in their weights' gradients."""
    kernels = {kernel.name: kernel for kernel in look.kernels}
    head = kernels.get(last.kernel)
    for flow in look.flows:
        own = kernels.get(flow.kernel) if flow.recurrent else None
        if own and head and own.gradient > limit.GROWTH_IN_A_LOOP * head.gradient > 0 and own.gradient > own.weights:
            return Slope(flow._replace(gradient=own.gradient), last._replace(gradient=head.gradient))
    return None


def vanishing_gradients(looks: Looks, evidence: Evidence) -> Sign | None:
    if not (slope := fading(looks[-1])) or not is_stuck(looks, evidence):
        return None
    (first, last), seen = slope, streak(looks, fading)
    return Sign(
        first.layer,
        f"The gradient vanishes on its way back: at {first.layer} it is {number(last.gradient / first.gradient)} "
        f"times smaller than at {last.layer}, so the first layers hardly learn.",
        "Use ReLU in place of sigmoid, and initial weights that suit it (calc_normal_std_he_forward). "
        "In a deep network, add normalization or shortcuts.",
        seen[0].age,
        lasted(seen, limit.FADING_PATIENCE, evidence),
    )


def exploding_gradients(looks: Looks, evidence: Evidence) -> Sign | None:
    look = looks[-1]
    # Before the first update, only the network itself can be to blame. After it, the evidence may be wrecked.
    at_start = len(looks) == 1 and is_fresh(looks, evidence)
    bounded = look.normalized or any((units.saturated or 0) >= limit.SATURATED_AT_START for units in look.units)
    blown_up = look.chance and (look.loss or 0) > limit.LOSS_BLOWN_UP * look.chance
    least = limit.GROWTH_BOUNDED if bounded or not at_start else limit.GROWTH_WITH_HARM if blown_up else limit.GROWTH
    if not (slope := growth(look, least)):
        return None
    first, last = slope
    seen = looks if at_start else streak(looks, lambda each: growth(each, limit.GROWTH_BOUNDED))
    return Sign(
        first.layer,
        f"The gradient explodes on its way back: at {first.layer} it is {number(first.gradient / last.gradient)} "
        f"times larger than at {last.layer}.",
        "Use smaller initial weights, such as the default ones, or add normalization. "
        "In a recurrent network, also call solver.clip_grad_by_norm() before update().",
        seen[0].age,
        at_start or len(seen) >= limit.LOOKS,
    )
