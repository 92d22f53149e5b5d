"""What `export_scalars_to_json` needs to remember of `add_scalars`."""

from __future__ import annotations

from collections import deque
from typing import Tuple

from .._events.records import event_files, read_events
from .output import Output

Point = Tuple[float, int, float]  # Wall time, step, value.


class Export:
    """One curve since the last export. Points on disk are only counted, so that memory does not grow."""

    def __init__(self, output: Output, tag: str) -> None:
        self._output = output
        self._tag = tag
        self._count = 0
        self._unwritten: list[Point] = []

    def note(self, point: Point) -> None:
        if self._output.directory:
            self._count += 1
        else:
            self._unwritten.append(point)

    def points(self) -> list[Point]:
        if not self._output.directory:
            return self._unwritten
        self._output.flush()
        stored = (
            (event.wall_time, event.step, value.simple_value)
            for path in event_files(self._output.directory)
            for event in read_events(path)
            for value in event.summary.value
            if value.tag == self._tag
        )
        return list(deque(stored, maxlen=self._count))
