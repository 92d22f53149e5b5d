"""`findings`: what `watch` found wrong with the trainings under a directory."""

from __future__ import annotations

import argparse
import dataclasses
import json
from typing import Any

from .._history.reader import read_runs
from .._history.replaced import FOLDER
from .._summaries import finding
from .console import PROGRAM, errors_as_one_line, until_pipe_closes


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "findings",
        allow_abbrev=False,
        help="list what watch found wrong with a training",
        description="List the findings of every run under DIR, causes first. The exit code is 0, with or without any.",
        epilog=f"example: {PROGRAM} findings tmp.monitor",
    )
    parser.add_argument("directory", metavar="DIR", help="a run, or a directory of runs")
    parser.add_argument(
        "--json",
        action="store_true",
        help="print a list of objects with kind, step, layer, message and advice, and run if several were watched",
    )
    return parser


@until_pipe_closes()
def main(options: argparse.Namespace) -> None:
    with errors_as_one_line():
        runs = read_runs(options.directory)
        if not runs:
            raise ValueError(f"{options.directory}: no event files here or below")
        # What a rerun has set aside is no longer true of the training. Name its folder to see it.
        current = {name: run for name, run in runs.items() if FOLDER not in name.split("/")[-2:-1]}
        watched = {name: run.findings for name, run in current.items() if finding.TAG in run.tags}
    if options.json:
        rows = [
            {**dataclasses.asdict(each), **({"run": name} if len(watched) > 1 else {})}
            for name, findings in watched.items()
            for each in findings
        ]
        print(json.dumps(rows, indent=2))
    elif not watched:
        print(f"Not checked: no run here was trained with watch() or `{PROGRAM} run --watch`.")
    else:
        print("\n\n".join(_show(name, findings) for name, findings in watched.items()))


def _show(run: str, findings: list[finding.Finding]) -> str:
    text = "\n\n".join(f"[{each.kind}] {each}" for each in findings) or "No findings."
    return text if run == "." else f"== {run}\n{text}"
