"""What a rule returns, and the few questions that several rules ask."""

from __future__ import annotations

import itertools
from statistics import median
from typing import Callable, Iterable, NamedTuple, Sequence

from .._watchers.evidence import Evidence, Look
from . import thresholds as limit

Looks = Sequence[Look]  # One solver's, the latest last. Never empty.


class Sign(NamedTuple):
    """A fault that shows now. Until it is `sure`, it only calls for a closer look, and holds back its symptoms."""

    layer: str | None
    message: str
    advice: str
    since: int  # The age at which it began. Of two faults that could explain each other, the earlier is the cause.
    sure: bool = True


def streak(looks: Looks, shows: Callable[[Look], object]) -> list[Look]:
    """The latest looks that all show something."""
    return list(itertools.takewhile(shows, reversed(looks)))[::-1]


def span(looks: Looks) -> int:
    return looks[-1].age - looks[0].age + 1


def lasted(looks: Looks, patience: limit.Patience, evidence: Evidence) -> bool:
    return len(looks) >= limit.LOOKS and span(looks) >= patience.of(evidence)


def is_fresh(looks: Looks, evidence: Evidence) -> bool:
    """Whether the first look was at the training's beginning, as far as steps and loss can tell."""
    first = looks[0]
    already_good = first.chance and first.loss is not None and first.loss < limit.LEARNED * first.chance
    return evidence.first_step <= limit.FRESH_START and not already_good


def recent_loss(looks: Looks) -> float | None:
    losses = [look.loss for look in looks[-limit.LOOKS :] if look.loss is not None]
    return median(losses) if losses else None


def is_stuck(looks: Looks, evidence: Evidence) -> bool:
    """Whether the loss is known to be no better than an untrained network's."""
    untrained = looks[-1].chance or (recent_loss(looks[: limit.LOOKS]) if is_fresh(looks, evidence) else None)
    now = recent_loss(looks)
    return untrained is not None and now is not None and now >= untrained - (1 - limit.LEARNED) * abs(untrained)


def listed(names: Iterable[str], word: str = "and") -> str:
    """As in "a, b and c", or "a, b, c and 9 more"."""
    names = list(dict.fromkeys(names))
    if len(names) > 4:
        names[3:] = [f"{len(names) - 3} more"]
    return f" {word} ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def number(value: float) -> str:
    """Three digits, and no exponent for everyday sizes."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"
