"""Rules about how the graph, the solvers and the loop are put together."""

from __future__ import annotations

from .._watchers.evidence import Evidence, Idle, Why
from . import thresholds as limit
from .signs import Looks, Sign, lasted, listed, span, streak

_FREEZE = "To freeze a layer on purpose, give it fix_parameters=True."
# For each reason: its patience, the evidence and the cure.
_IDLE = {
    Why.NO_SOLVER: (
        limit.NO_SOLVER_PATIENCE,
        "{they} a gradient, but no solver holds {names}.",
        "Call solver.set_parameters() after the whole network is built.",
    ),
    Why.BLOCKED: (
        limit.BLOCKED_PATIENCE,
        "A solver holds {names}, but the loss's gradient is stopped on its way back.",
        "Look between there and the loss for need_grad = False, get_unlinked_variable() or no_grad().",
    ),
    Why.ERASED: (
        limit.BLOCKED_PATIENCE,
        "{they} a gradient, but it is gone by the time of update().",
        "Call solver.zero_grad() before backward(), not after it.",
    ),
    Why.UNUSED: (
        limit.UNUSED_PATIENCE,
        "In {steps} steps, no backward pass has reached {names}.",
        "Make the loss depend on it: pass its output on, add its own loss, or remove a get_unlinked_variable().",
    ),
}


def not_trained(looks: Looks, evidence: Evidence) -> Sign | None:
    signs = []
    for why, (patience, reason, cure) in _IDLE.items():
        # Leaving a pretrained part out of the solver, or cutting it off, is how many scripts freeze it.
        idle = [each for each in looks[-1].idle if each.why is why and (why is Why.ERASED or not each.pretrained)]
        if idle:
            seen = _idle_since(idle[0], looks)
            layers = list(dict.fromkeys(each.layer for each in idle))
            verb, they = ("is", "It gets") if len(layers) == 1 else ("are", "They get")
            reason = reason.format(they=they, names=listed((each.name for each in idle), "or"), steps=span(seen))
            message = f"{listed(layers)} {verb} not being trained. {reason}"
            advice = f"{cure} {_FREEZE}" if why is Why.NO_SOLVER or why is Why.BLOCKED else cure
            signs.append(Sign(layers[0], message, advice, seen[0].age, lasted(seen, patience, evidence)))
    return max(signs, key=lambda sign: sign.sure, default=None)


def _idle_since(parameter: Idle, looks: Looks) -> Looks:
    return streak(looks, lambda look: parameter in look.idle)


def stale_gradients(looks: Looks, evidence: Evidence) -> Sign | None:
    seen = streak(looks, lambda look: look.stale)
    if not seen:
        return None
    return Sign(
        None,
        "Gradients are not cleared between updates: twice in a row, backward() has added to "
        "gradients that an update had already used.",
        "Call solver.zero_grad() before each update's first backward(), for every solver.",
        seen[0].age,
        len(seen) > 1,
    )


def double_softmax(looks: Looks, evidence: Evidence) -> Sign | None:
    if not looks[-1].doubled:
        return None
    layer, op, second = looks[-1].doubled[0]
    return Sign(
        layer,
        f"{op} is applied twice: {layer} feeds {second}, which applies its own. "
        "The loss cannot come near 0, and its gradients are weak.",
        f"Give the loss the last layer's raw output, and use F.{op.lower()} only for predictions.",
        looks[-1].age,
    )
