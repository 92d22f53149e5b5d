"""What `convert` says while it works."""

from __future__ import annotations

import sys
import time
from typing import Iterator

from .._history.index import Complain, Point
from .._history.monitor_file import MonitorFile

PROGRESS_SECONDS = 1.0
_MAX_COMPLAINTS = 100  # For each file.


class Messages:
    """Under `--follow`, `convert` meets the same things again, and names each only once."""

    def __init__(self) -> None:
        self.faults = 0
        self.only_news = False  # Whether to be silent about a file with no new point.
        self._complaints_left = _MAX_COMPLAINTS
        self._said: set[str] = set()

    def begin_file(self) -> None:
        self._complaints_left = _MAX_COMPLAINTS

    def say(self, message: str) -> None:
        print(message.encode(errors="replace").decode(), flush=True)

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.say(message)

    def complain(self, message: str) -> None:
        if message in self._said:
            return
        self.faults += 1
        self._complaints_left -= 1
        if self._complaints_left >= -1:
            self._said.add(message)
            print(message if self._complaints_left >= 0 else "More follow, and are only counted.", file=sys.stderr)


class WithProgress(MonitorFile):
    """A file that says how far it has been read, if that takes long."""

    def __init__(self, file: MonitorFile) -> None:
        self.path = file.path
        self._file = file
        self._next_time = time.monotonic() + PROGRESS_SECONDS

    def endings(self, complain: Complain) -> list[str]:
        return self._file.endings(complain)

    def points(self, ending: str) -> Iterator[Point]:
        for point in self._file.points(ending):
            if time.monotonic() >= self._next_time:
                self._next_time = time.monotonic() + PROGRESS_SECONDS
                print(f"{self.path}: at step {point.step:,} so far", file=sys.stderr)
            yield point
