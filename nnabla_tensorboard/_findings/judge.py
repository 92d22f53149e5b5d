"""Runs the rules, and reports each cause once, without its symptoms."""

from __future__ import annotations

from typing import Callable, Iterable, NamedTuple

from .._summaries.finding import Finding
from .._watchers.evidence import Evidence
from . import data, gradients, learning_rate, losses, units, wiring
from . import thresholds as limit
from .signs import Looks, Sign


class Rule(NamedTuple):
    kind: str
    check: Callable[[Evidence], Sign | None]
    explains: frozenset[str]  # The kinds that this fault can bring about.


def _rule(check: Callable[[Evidence], Sign | None], explains: Iterable[str] = ()) -> Rule:
    return Rule(check.__name__, check, frozenset(explains))


def _solver_rule(check: Callable[[Looks, Evidence], Sign | None], explains: Iterable[str] = ()) -> Rule:
    """For a rule that reads one solver's looks at a time."""

    def check_each(evidence: Evidence) -> Sign | None:
        signs = filter(None, (check(looks, evidence) for looks in evidence.looks.values()))
        return max(signs, key=lambda sign: sign.sure, default=None)

    return Rule(check.__name__, check_each, frozenset(explains))


_UNITS = ("saturated_units", "dead_units")
_STALL = ("vanishing_gradients", "learning_rate_too_low")
_WRECK = ("learning_rate_too_high", "exploding_gradients", *_UNITS, "overfitting", *_STALL)
_FED_BY_A_WRECK = frozenset({"input_scale", "constant_input"})  # In a GAN, one network's output is the other's input.

# Of faults that begin together, the one listed first is the cause. Nothing explains a NaN away: whatever its cause,
# the run is lost from there on.
RULES = (
    _solver_rule(data.bad_labels, _WRECK),
    _solver_rule(wiring.double_softmax, ("saturated_units", "overfitting", *_STALL)),
    _solver_rule(data.input_scale, _WRECK),
    _solver_rule(wiring.stale_gradients, _WRECK),
    _solver_rule(wiring.not_trained),
    _solver_rule(data.constant_input, (*_UNITS, "overfitting", *_STALL)),
    _solver_rule(learning_rate.learning_rate_too_high, _WRECK),
    _solver_rule(gradients.exploding_gradients, _WRECK),
    _solver_rule(units.saturated_units, (*_UNITS, *_STALL)),
    _solver_rule(units.dead_units, _STALL),
    _solver_rule(gradients.vanishing_gradients, (*_UNITS, *_STALL)),
    _solver_rule(learning_rate.learning_rate_too_low),
    _rule(losses.non_finite, _WRECK),
    _rule(losses.overfitting),
    _rule(data.slow_data),
)
KINDS = tuple(rule.kind for rule in RULES)


class Judge:
    """Remembers what has been reported of one training."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.symptoms: dict[str, str] = {}  # Each kind that was folded into a finding, and that finding's kind.
        self.has_new_suspicion = False  # After `examine`: whether a closer look would settle something.
        self._explained: dict[str, frozenset[str]] = {}  # By each kind that has been reported.
        self._suspected: dict[str, int] = {}  # The age at which each open suspicion arose.

    def examine(self, evidence: Evidence) -> list[Finding]:
        """The findings that the evidence adds. Their steps are ages."""
        known = len(self.findings)
        open_rules = (rule for rule in RULES if rule.kind not in self._explained and rule.kind not in self.symptoms)
        signs = [(rule, sign) for rule in open_rules if (sign := rule.check(evidence))]
        suspected: dict[str, int] = {}
        held_back: set[str] = set()
        for rule, sign in sorted(signs, key=lambda pair: pair[1].since):
            if cause := next((kind for kind, kinds in self._explained.items() if rule.kind in kinds), None):
                if sign.sure:
                    self.symptoms[rule.kind] = cause
            elif sign.sure and rule.kind not in held_back:
                if rule.kind == "non_finite" and (cause := self._cause_of_wreck(evidence)):
                    sign = sign._replace(advice=f"It most likely follows from the {cause} finding. Mend that first.")
                age = max(evidence.age, sign.since)  # A NaN may come before its step's update.
                self.findings.append(Finding(rule.kind, age, sign.layer, sign.message, sign.advice))
                chained = len(evidence.looks) > 1 and rule.explains.issuperset(_WRECK)
                self._explained[rule.kind] = rule.explains | _FED_BY_A_WRECK if chained else rule.explains
            else:
                suspected[rule.kind] = self._suspected.get(rule.kind, evidence.age)
                if evidence.age - suspected[rule.kind] < limit.HOLD and not evidence.ended:
                    held_back |= rule.explains
        self.has_new_suspicion = not suspected.keys() <= self._suspected.keys()
        self._suspected = suspected
        return self.findings[known:]

    def _cause_of_wreck(self, evidence: Evidence) -> str | None:
        if evidence.non_finite and evidence.non_finite.in_data:
            return None
        return next((kind for kind, kinds in self._explained.items() if kinds.issuperset(_WRECK)), None)
