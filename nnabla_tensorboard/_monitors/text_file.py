"""The stock monitors' text files: reading and adding lines, and trimming them at a resume."""

from __future__ import annotations

import codecs
import contextlib
import os
from typing import Any, Callable, Iterator

from .._events.file import APPEND, append_whole
from .directory import MonitorDirectory

SERIES, TIMER = ".series.txt", ".timer.txt"
COLUMNS = {SERIES: 2, TIMER: 4}  # Index and value. Index, seconds, iterations and total seconds.


def parse(line: str | bytes, columns: int) -> list[float] | None:
    """The numbers on a line, or None if it is not one of this file's."""
    try:
        numbers = list(map(float, line.split()))
    except ValueError:
        return None
    return numbers if len(numbers) == columns and abs(numbers[0]) < 2**63 else None


class TextFile:
    """One file. Unlike the stock constructor, this one erases nothing."""

    def __init__(self, log: MonitorDirectory, name: str, suffix: str) -> None:
        self.path = os.path.abspath(log.file(name, suffix))  # The script may change its directory.
        self._directory = log
        self._columns = COLUMNS[suffix]
        if not log.rank:
            self.append("")
        self._as_found = self._state()

    def append(self, line: str) -> None:
        """Add to the file, or warn and leave it as it was."""
        try:
            try:
                _append(self.path, line)
            except FileNotFoundError:
                os.makedirs(os.path.dirname(self.path), exist_ok=True)
                _append(self.path, line)
        except OSError as error:
            self._directory.output.notices.write_failed(self.path, error)

    def trim(self, index: float) -> float | None:
        """Drop an earlier run's lines from `index` on, and return the index at which that run began."""
        # Lines that came since the constructor are this run's, from another monitor or process.
        if self._as_found is None or self._state() != self._as_found:
            return None
        began, keep = None, 0
        try:
            for end, line_index in self._lines():
                began = line_index if began is None else began
                keep = end if line_index < index else keep
            # One truncation, which a kill cannot leave half done, and which needs no free space.
            with open(self.path, "r+b") as file:
                file.truncate(keep)
                file.seek(max(0, keep - 1))
                if file.read(1) not in (b"", b"\n"):
                    file.write(os.linesep.encode())
        except OSError as error:
            self._directory.output.notices.write_failed(self.path, error)
        return began

    def _lines(self) -> Iterator[tuple[int, float]]:
        """Each good line's end, in bytes, and its index."""
        end = 0
        with open(self.path, "rb") as file:
            for line in file:
                end += len(line)
                if numbers := parse(line.lstrip(codecs.BOM_UTF8), self._columns):
                    yield end, numbers[0]

    def _state(self) -> tuple[int, int] | None:
        with contextlib.suppress(OSError):
            status = os.stat(self.path)
            return (status.st_size, status.st_mtime_ns) if status.st_size else None
        return None


def add_without_file(monitor: Any, stock_add: Callable[..., None], *arguments: Any) -> None:
    """Where a TextFile writes the line, keep the stock `add` from doing so: it would raise on a full disk."""
    path, monitor.sp = monitor.sp, None if monitor._text else monitor.sp
    try:
        stock_add(*arguments)
    finally:
        monitor.sp = path


def _append(path: str, line: str) -> None:
    # Without Python's text layers, which take longer to set up than the line and its event take to write.
    descriptor = os.open(path, APPEND | os.O_CREAT, 0o666)
    try:
        append_whole(descriptor, line.replace("\n", os.linesep).encode())
    finally:
        os.close(descriptor)
