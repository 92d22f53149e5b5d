"""`convert`: writes the points of old monitor directories that their event files do not have yet."""

from __future__ import annotations

import argparse
import os
import struct
import sys
import time
import zlib
from typing import Any, NamedTuple

from tensorboard.compat.proto.summary_pb2 import Summary

from .._events.records import event_files, read_events
from .._monitors.directory import file_stem
from .._monitors.text_file import SERIES, TIMER
from .._monitors.timer import timer_tags
from .._writer.output import Output
from . import monitor_files
from .console import PROGRAM, errors_as_one_line, fail, say_how_to_open

_SUFFIX = ".converted"
_MAX_COMPLAINTS = 100  # For each file.


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "convert",
        help="give old monitor directories their TensorBoard events",
        description="Add events for the series, timers, PNG folders and monitoring_report.yml files under DIR. "
        "No existing file changes, and a second run adds only what is new.",
        epilog=f"example: {PROGRAM} convert tmp.monitor",
    )
    parser.add_argument("directory", metavar="DIR", help="a monitor directory, or one that holds many")
    return parser


@errors_as_one_line()
def main(options: argparse.Namespace) -> None:
    faults = convert_tree(options.directory)
    say_how_to_open(options.directory)
    if faults:
        fail(f"{faults:,} bad lines or files were left out; the rest is converted")


class _Last(NamedTuple):
    """The last event of a tag."""

    file: str
    tag: str
    step: int
    is_image: bool
    fingerprint: bytes | None  # None for what a monitor logged itself, with more digits than its text file has.


def convert_tree(top: str) -> int:
    """Returns the number of bad lines and files, each of which has been named on stderr."""
    if not os.path.isdir(top):
        raise ValueError(f"{top} is not a directory")
    converter = _Converter()
    found = 0
    for directory, folders, files in os.walk(top, onerror=lambda error: converter.complain(str(error))):
        folders.sort()
        converter.note_events(directory)
        for source in monitor_files.find(directory, files, directory == top, converter.logged_by):
            converter.convert(source)
            found += 1
    if not found:
        raise ValueError(f"{top} has no *.series.txt, *.timer.txt, PNG folder or monitoring_report.yml")
    return converter.faults


class _Converter:
    def __init__(self) -> None:
        self.faults = 0
        self._complaints_left = _MAX_COMPLAINTS
        # By the file that a tag has, because `a b/c` in one run is `c` in the folder `a-b`.
        self._last: dict[str, _Last] = {}
        self._run: Output | None = None
        self._next_progress = time.monotonic() + 1

    def note_events(self, directory: str) -> None:
        for path in event_files(directory):
            last = {}
            for count, event in enumerate(read_events(path)):
                for value in event.summary.value:
                    last[value.tag] = event.step, value
                if not count & 0xFFF:
                    self._show_progress(path, count, "events read")
            for tag, (step, value) in last.items():
                is_image = value.HasField("image")
                content = value.image if is_image else value.simple_value
                fingerprint = _fingerprint(content) if path.endswith(_SUFFIX) else None
                self._last[file_stem(directory, tag)] = _Last(path, tag, step, is_image, fingerprint)

    def logged_by(self, stem: str) -> str | None:
        """The suffix of the family whose event came last under this file's tag. A timer logs two tags at once."""
        directory, name = os.path.split(stem)
        plain, total = (self._last.get(file_stem(directory, tag)) for tag in timer_tags(name))
        if plain is None:
            return None
        if plain.is_image:
            return monitor_files.FOLDER
        return TIMER if total and (total.file, total.step) == (plain.file, plain.step) else SERIES

    def convert(self, source: monitor_files.Source) -> None:
        self._complaints_left = _MAX_COMPLAINTS
        written = 0
        try:
            wall_time = os.path.getmtime(source.path)
            targets: dict[str, tuple[Output, str, float]] = {}
            for count, (name, step, value) in enumerate(source.points(self.complain)):
                if name not in targets:
                    targets[name] = self._target(source, name)
                run, tag, after = targets[name]
                if step > after:
                    written += 1
                    if isinstance(value, float):
                        run.write_quietly(tag, value, step, wall_time)
                    else:
                        run.write("image", tag, Summary(value=[Summary.Value(tag=tag, image=value)]), step, wall_time)
                if not (count & 0xFFF and isinstance(value, float)):
                    self._show_progress(source.path, count, "points")
                    run.flush()
            for run, _, _ in targets.values():
                run.flush()
        except (OSError, ValueError) as error:
            self.complain(f"{source.path}: {getattr(error, 'strerror', None) or error}")
        print(f"{source.path}: {written:,} new points".encode(errors="replace").decode())

    def complain(self, message: str) -> None:
        self.faults += 1
        self._complaints_left -= 1
        if self._complaints_left >= -1:
            print(message if self._complaints_left >= 0 else "More follow, and are only counted.", file=sys.stderr)

    def _target(self, source: monitor_files.Source, name: str) -> tuple[Output, str, float]:
        """Where the points of `name` go, and the step up to which they are there already."""
        last = self._last.get(file_stem(source.run, name))
        directory = os.path.dirname(last.file) if last else source.run
        self._run = Output(directory, _SUFFIX)  # Kept, so that its next source shares the file.
        if last is None:
            return self._run, name, -float("inf")
        # A stock monitor that runs again starts its file anew. Going back in steps replaces the old curve.
        same_history = last.fingerprint is None or any(
            step == last.step and tag == name and _fingerprint(value) == last.fingerprint
            for tag, step, value in source.points(lambda message: None)
        )
        return self._run, last.tag, last.step if same_history else -float("inf")

    def _show_progress(self, path: str, count: int, what: str) -> None:
        if time.monotonic() >= self._next_progress:
            self._next_progress = time.monotonic() + 1
            print(f"{path}: {count:,} {what} so far", file=sys.stderr)


def _fingerprint(value: Any) -> bytes:
    if isinstance(value, float):
        return Summary.Value(simple_value=value).SerializeToString()
    return struct.pack("I", zlib.crc32(value.encoded_image_string))
