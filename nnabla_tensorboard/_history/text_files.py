"""The text files of the stock monitors and of `nnabla_cli train`: reading them, and cutting them at a resume."""

from __future__ import annotations

import contextlib
import math
import os
import re
import shutil
from abc import abstractmethod
from typing import Iterator, Tuple

from .._support.paths import replace_file
from .index import Complain, Point
from .monitor_file import MonitorFile
from .replaced import ReplacedFolder

SERIES, TIMER, REPORT = ".series.txt", ".timer.txt", "monitoring_report.yml"
TOTAL_SECONDS = "/total seconds"  # A timer's second tag.

Row = Tuple[float, "dict[str, float]"]  # An index, and the values by the endings of their tags.

_REPORT_LINE = re.compile(r"(?P<epoch>-?\d{1,18}):|\s+(?P<name>\S.*):\s+(?P<value>\S+)")
_NO_DATA = re.compile(r"^---|(^|\s)#.*")  # YAML's document marker and comments.


class TextFile(MonitorFile):
    """Where its indices go back, a later attempt begins, and replaces the earlier lines from there on."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._as_found = self._state()
        self._restarts: list[tuple[int, float]] = []  # Each attempt's first row, and the lowest index from there on.

    @abstractmethod
    def _rows(self, complain: Complain) -> Iterator[Row]: ...

    def is_as_found(self) -> bool:
        return self._state() == self._as_found

    def endings(self, complain: Complain) -> list[str]:
        endings: dict[str, float] = {}
        self._restarts, last = [], -math.inf
        for number, (index, values) in enumerate(self._rows(complain) if self._state() else ()):
            endings.update(values)
            if index < last or (index == last and not values):
                self._restarts.append((number, index))
            last = index
        for k in reversed(range(1, len(self._restarts))):
            self._restarts[k - 1] = self._restarts[k - 1][0], min(self._restarts[k - 1][1], self._restarts[k][1])
        return list(endings)

    def points(self, ending: str) -> Iterator[Point]:
        wall_time = os.path.getmtime(self.path)
        restarts = iter(self._restarts)
        until, limit = next(restarts, (math.inf, math.inf))
        for number, (index, values) in enumerate(self._rows(lambda message: None)):
            if number == until:
                until, limit = next(restarts, (math.inf, math.inf))
            if index < limit and ending in values:
                yield Point(int(index), wall_time, values[ending])

    def _lines(self) -> Iterator[tuple[int, str]]:
        with open(self.path, encoding="utf-8-sig", errors="replace") as file:
            yield from enumerate(file, 1)

    def _complain_of(self, number: int, line: str, expected: str, complain: Complain) -> None:
        if line.strip("\0 \t\n") and line.endswith("\n"):  # A run that was killed leaves its last line cut short.
            came = "text that is not UTF-8, such as UTF-16" if "\0" in line else repr(line.strip()[:60])
            complain(f"{self.path}:{number}: got {came}; expected {expected}")

    def _state(self) -> tuple[int, int] | None:
        with contextlib.suppress(OSError):
            status = os.stat(self.path)
            return (status.st_size, status.st_mtime_ns) if status.st_size else None
        return None


class SeriesFile(TextFile):
    """A line is an index and a value."""

    _COLUMNS = 2

    def cut(self, step: int, replaced: ReplacedFolder, complain: Complain) -> int:
        if not self._state():
            return 0
        dropped, unreadable, size = 0, False, 0
        for number, line in self._lines():
            if numbers := _numbers(line, self._COLUMNS):
                dropped += numbers[0] >= step
                size += len(_plain(line))
            elif line.strip():
                unreadable = True
                self._complain_of(number, line, f"{self._COLUMNS} numbers", complain)
        if dropped or unreadable:
            shutil.copy2(self.path, replaced.path_for(self.path))
        # The size differs if the file has a byte order mark, other line ends, or no end to its last line.
        if dropped or unreadable or size != os.path.getsize(self.path) or not self._ends_in_newline():
            rows = ((line, _numbers(line, self._COLUMNS)) for _, line in self._lines())
            replace_file(self.path, (_plain(line) for line, numbers in rows if numbers and numbers[0] < step))
        self._as_found = self._state()
        return dropped

    def _rows(self, complain: Complain) -> Iterator[Row]:
        for number, line in self._lines():
            if numbers := _numbers(line, self._COLUMNS):
                yield numbers[0], self._values(numbers)
            else:
                self._complain_of(number, line, f"{self._COLUMNS} numbers", complain)

    def _values(self, numbers: list[float]) -> dict[str, float]:
        return {"": numbers[1]}

    def _ends_in_newline(self) -> bool:
        with open(self.path, "rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read() == b"\n"


class TimerFile(SeriesFile):
    """A line is an index, seconds, iterations and total seconds."""

    _COLUMNS = 4

    def _values(self, numbers: list[float]) -> dict[str, float]:
        return timer_values(*numbers[1:])


class ReportFile(TextFile):
    """An `epoch:` line, and under it one `name: value` line each. A second training appends to it."""

    def _rows(self, complain: Complain) -> Iterator[Row]:
        epoch = None
        for number, line in self._lines():
            content = _NO_DATA.sub("", line).rstrip()
            match = _REPORT_LINE.fullmatch(content)
            if match and match["epoch"]:
                epoch = int(match["epoch"])
                yield epoch, {}
            elif match and epoch is not None and (numbers := _numbers(match["value"], 1, math.inf)):
                yield epoch, {match["name"]: numbers[0]}
            elif content:
                self._complain_of(number, line, "`epoch:`, or `name: number` under it", complain)


def timer_values(seconds: float, iterations: float, total: float) -> dict[str, float]:
    """By the endings of their tags."""
    return {"": seconds / max(iterations, 1), TOTAL_SECONDS: total}


def _fields(line: str) -> list[str]:
    """A spreadsheet saves commas or semicolons. A decimal comma makes one field too many, so it is never misread."""
    return line.replace(",", " ").replace(";", " ").split()


def _numbers(line: str, columns: int, first_limit: float = 2**63) -> list[float] | None:
    try:
        numbers = list(map(float, _fields(line)))
    except ValueError:
        return None
    return numbers if len(numbers) == columns and (first_limit == math.inf or abs(numbers[0]) < first_limit) else None


def _plain(line: str) -> bytes:
    return (" ".join(_fields(line)) + os.linesep).encode()
