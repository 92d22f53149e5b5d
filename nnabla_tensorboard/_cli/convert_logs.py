"""`convert`: writes the points of old monitor directories that their event files do not have yet."""

from __future__ import annotations

import argparse
from typing import Any

from .console import PROGRAM, errors_as_one_line, fail, say_how_to_open


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "convert",
        help="give old monitor directories their TensorBoard events",
        description="Add events for the series, timers, monitoring_report.yml files, pictures and WAV files under DIR. "
        "No existing file changes, and a second run adds only what is new.",
        epilog=f"example: {PROGRAM} convert tmp.monitor",
    )
    parser.add_argument("directory", metavar="DIR", help="a monitor directory, or one that holds many")
    parser.add_argument("--follow", action="store_true", help="keep up with a program that writes there, until Ctrl-C")
    return parser


@errors_as_one_line()
def main(options: argparse.Namespace) -> None:
    from .converter import convert_tree
    from .follower import follow_tree

    faults = (follow_tree if options.follow else convert_tree)(options.directory)
    say_how_to_open(options.directory)
    if faults:
        fail(f"{faults:,} bad lines or files were left out; the rest is converted")
