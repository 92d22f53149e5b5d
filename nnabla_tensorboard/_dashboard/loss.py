"""Which of a run's series is most likely its training loss."""

from __future__ import annotations

import re
from typing import Sequence

_LOSS = re.compile(r"loss|cost|objective|entropy|xent|elbo|perplexity|\b(nll|mse|mae|bce|ce|l1|l2|j)\b")
_ERROR = re.compile(r"\berr")
_HELD_OUT = re.compile(r"\b(val|valid|validation|test|testing|eval|evaluation|dev)\b")
_NO_RESULT = re.compile(r"\b(time|timer|elapsed|seconds|speed|lr|learning|scale|scaling|weight|memory)\b|^epoch$")
_SCORE = re.compile(r"\b(acc|accuracy|top|psnr|ssim|iou|miou|map|auc|f1|score|reward)\b")


def likeliest_first(tags: Sequence[str], monitors: Sequence[str]) -> tuple[list[str], list[str]]:
    """The script's own series, and apart from them those of the named monitors: a layer may well be called `loss`."""
    prefixes = tuple(f"{name}/" for name in (*monitors, "system"))
    own = [tag for tag in tags if not tag.startswith(prefixes)]
    return sorted(own, key=_rank), sorted(set(tags).difference(own))


def _rank(tag: str) -> tuple:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", tag).lower()
    doubts = (
        _NO_RESULT.search(words),
        not _LOSS.search(words),
        _SCORE.search(words),
        _HELD_OUT.search(words),
        not _LOSS.search(words) and not _ERROR.search(words),
        "total" not in words,
    )
    return (*map(bool, doubts), len(tag), tag)
