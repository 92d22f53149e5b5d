"""What the commands that read runs share."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Iterable, Mapping, Sequence

if TYPE_CHECKING:
    from .._history.reader import RunLog

Runs = Mapping[str, "RunLog"]


def runs_under(directory: str, replaced: bool = False) -> Runs:
    """Raises ValueError if there is none."""
    from .._history.reader import NOTHING_LOGGED, read_runs

    if runs := read_runs(directory, replaced=replaced):
        return runs
    raise ValueError(f"{directory} holds no event file. {NOTHING_LOGGED}")


def scalar_tags(runs: Iterable[RunLog]) -> list[str]:
    from .._history.kinds import SCALAR

    return list(dict.fromkeys(tag for run in runs for tag, kind in run.tags.items() if kind == SCALAR))


def chosen_tags(tags: Sequence[str], globs: Sequence[str]) -> list[str]:
    """In the order of the `--tag` options. Raises ValueError for one that matches nothing."""
    chosen = []
    for glob in globs:
        matching = [tag for tag in tags if tag == glob or fnmatchcase(tag, glob)]
        if not matching:
            raise ValueError(f"--tag {glob} matches none of the {len(tags)} scalars, such as: {', '.join(tags[:10])}")
        chosen += matching
    return list(dict.fromkeys(chosen))
