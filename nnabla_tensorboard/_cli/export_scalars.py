"""`export`: every scalar of every run, as CSV."""

from __future__ import annotations

import argparse
import csv
import os
import sys
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Iterator

from .console import PROGRAM, errors_as_one_line, until_pipe_closes

if TYPE_CHECKING:
    from .._history.reader import Scalars


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "export",
        help="print every scalar as CSV",
        description="Print every point of every run under DIR, with the columns run, tag, step, value and wall_time.",
        epilog=f"example: {PROGRAM} export tmp.monitor --tag '*loss*' > losses.csv",
    )
    parser.add_argument("directory", metavar="DIR", help="a log directory or URL, or one that holds many")
    parser.add_argument("--tag", metavar="GLOB", action="append", help="these tags only; it may be repeated")
    parser.add_argument("--replaced", action="store_true", help="the points that a later run has replaced instead")
    return parser


@errors_as_one_line()
@until_pipe_closes()
def main(options: argparse.Namespace) -> None:
    from .._history.kinds import SCALAR
    from .._history.reader import NOTHING_LOGGED, read_runs

    runs = read_runs(options.directory, replaced=options.replaced)
    if not runs:
        raise ValueError(f"{options.directory} holds no event file. {NOTHING_LOGGED}")
    curves = [(name, tag) for name, run in runs.items() for tag, kind in run.tags.items() if kind == SCALAR]
    for glob in options.tag or ():
        if not any(_matches(tag, glob) for _, tag in curves):
            tags = list(dict.fromkeys(tag for _, tag in curves))
            raise ValueError(f"--tag {glob} matches none of the {len(tags)} scalars, such as: {', '.join(tags[:10])}")
    sys.stdout.reconfigure(encoding="utf-8", errors="replace", newline="")  # type: ignore[union-attr]
    table = csv.writer(sys.stdout, lineterminator=os.linesep)
    table.writerow(["run", "tag", "step", "value", "wall_time"])
    for name, tag in curves:
        if any(_matches(tag, glob) for glob in options.tag or "*"):
            table.writerows((name, tag, *row) for row in _rows(runs[name].scalars(tag)))


def _matches(tag: str, glob: str) -> bool:
    return tag == glob or fnmatchcase(tag, glob)


def _rows(curve: Scalars) -> Iterator[tuple[int, str, float]]:
    import numpy as np

    with np.errstate(over="ignore"):
        narrow = curve.values.astype(np.float32)
    # The float32 nearest to 0.1 is written as 0.1, and not as 0.10000000149011612.
    values = narrow if np.array_equal(narrow, curve.values, equal_nan=True) else curve.values
    return zip(curve.steps.tolist(), map(str, values), curve.wall_times.tolist())
