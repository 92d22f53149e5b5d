"""`compare`: a row per run, with the settings that differ and the results."""

from __future__ import annotations

import argparse
import re
import shutil
import sys
from typing import Any, Mapping, Sequence

from .._support.paths import REPLACED, is_replaced
from . import table
from .console import PROGRAM, errors_as_one_line, until_pipe_closes
from .logged_runs import Runs, chosen_tags, runs_under, scalar_tags

# A monitor of layers or of the system has many curves and no result. Its name is the user's, so its tags tell.
_DETAIL = re.compile(r"(.+?)/(disk_free_gib|(grad_norm|update_ratio|dead)/.+/.+)")
_DETAIL_GROUPS = (
    "parameters/",
    "activations/",
    "system/",
    "time/forward",
    "time/backward",
    "time/update",
    "time/outside",
)
_FACTS = ("git_commit", "context", "gpus", "host", "python", "nnabla", "numpy")
_ABSENT = "-"


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "compare",
        help="compare runs' settings and results",
        description="Print a row for each run under DIR: the settings that differ, each series' last, lowest and "
        "highest value, and the findings.",
        epilog=f"example: {PROGRAM} compare tmp.monitor --tag '*error*'",
    )
    parser.add_argument("directory", metavar="DIR", help="a directory that holds runs")
    parser.add_argument(
        "--tag",
        metavar="GLOB",
        action="append",
        help="these series only; it may be repeated (default: all but those of layers and of the system)",
    )
    return parser


@errors_as_one_line()
@until_pipe_closes()
def main(options: argparse.Namespace) -> None:
    runs = runs_under(options.directory)
    runs = {name: runs[name] for name in sorted(runs, key=lambda name: (is_replaced(name), _in_number_order(name)))}
    tags = scalar_tags(runs.values())
    shown = chosen_tags(tags, options.tag) if options.tag else _results(tags)
    findings = [", ".join(dict.fromkeys(each.kind for each in run.findings)) for run in runs.values()]
    groups = [*_settings(runs), *_series(runs, shown)]
    if any(findings):
        groups.append(table.Group("", {"findings": [kinds or _ABSENT for kinds in findings]}))
    # In a pipe, a run stays on one line.
    lines = table.lay_out(table.Group("", {"run": list(runs)}), groups, shutil.get_terminal_size((10**6, 0)).columns)
    notes = []
    if any(map(is_replaced, runs)):
        notes.append(f"Runs under {REPLACED}/ are earlier attempts that a rerun replaced.")
    if not options.tag and len(shown) < len(tags):
        notes.append(f"{len(tags) - len(shown):,} curves of layers, times and the system are left out: see --tag.")
    if any(findings):
        notes.append(f"`{PROGRAM} findings` explains the findings.")
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    print("\n".join([*lines, *([""] if notes else []), *notes]))


def _in_number_order(name: str) -> list[Any]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name))]


def _results(tags: Sequence[str]) -> list[str]:
    from .._history.text_files import TOTAL_SECONDS

    groups = (*_DETAIL_GROUPS, *{f"{found[1]}/" for found in map(_DETAIL.fullmatch, tags) if found})
    return [tag for tag in tags if not tag.startswith(groups) and not tag.endswith(TOTAL_SECONDS)]


def _settings(runs: Runs) -> list[table.Group]:
    """A column for each setting, and each fact of the set-up, on which the runs differ."""
    setups = {name: run.setup for name, run in runs.items()}
    settings = _differing({name: _all_settings(run.hparams, setups[name]) for name, run in runs.items()})
    # The option that named each run's directory says nothing new.
    for key, values in list(settings.items()):
        if all(value == _ABSENT or f"/{value}".rstrip("/").endswith(f"/{run}") for run, value in zip(runs, values)):
            del settings[key]
    facts = _differing(
        {name: _facts(setup, _FACTS if settings else ("command", *_FACTS)) for name, setup in setups.items()}
    )
    return [table.Group("", {key: values}) for columns in (settings, facts) for key, values in columns.items()]


def _all_settings(hparams: Mapping[str, Any], setup: Mapping[str, Any]) -> Mapping[str, Any]:
    """The set-up also has those that came too late for the HParams page, unless it is another script's."""
    recorded = setup.get("settings", {})
    return recorded if hparams.items() <= recorded.items() else hparams


def _facts(setup: Mapping[str, Any], names: Sequence[str]) -> dict[str, str]:
    facts = {name: setup[name] for name in names if name in setup}
    if "git_commit" in facts:
        facts["git_commit"] = facts["git_commit"][:7] + "+changes" * bool(setup.get("git_changed"))
    return facts


def _differing(by_run: Mapping[str, Mapping[str, Any]]) -> dict[str, list[str]]:
    """A run that has recorded nothing does not make everything differ."""
    from .._summaries.hparams import show

    rows = list(by_run.values())
    return {
        key: [show(row[key]) if key in row else _ABSENT for row in rows]
        for key in sorted({key for row in rows for key in row})
        if len({repr(row.get(key)) for row in rows if row}) > 1
    }


def _series(runs: Runs, tags: Sequence[str]) -> list[table.Group]:
    """The last step, and three columns for each series."""
    import numpy as np

    groups = []
    last_steps: dict[str, int] = {}
    scalars = {name: set(scalar_tags([run])) for name, run in runs.items()}
    for tag in tags:
        cells = []
        for name, run in runs.items():
            if tag not in scalars[name]:
                cells.append([_ABSENT] * 3)
                continue
            steps, values, _ = run.scalars(tag)
            last_steps[name] = max(steps[-1], last_steps.get(name, steps[-1]))
            # A run that ended in NaN still had a best value.
            cells.append([f"{value:.4g}" for value in (values[-1], np.fmin.reduce(values), np.fmax.reduce(values))])
        groups.append(table.Group(tag, dict(zip(("last", "lowest", "highest"), zip(*cells)))))
    return [table.Group("", {"step": [str(last_steps.get(name, _ABSENT)) for name in runs]}), *groups]
