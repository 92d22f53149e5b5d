"""Reads a run's event files once, and notes where each tag's points are, with resumes resolved.

Our files say what they replace, in retractions. In a file of format version 1, or of another library, a step that
goes back replaces the points from there on, as it does in TensorBoard's default loader.
"""

from __future__ import annotations

import contextlib
import itertools
import os
from array import array
from bisect import bisect_left
from typing import Callable, Iterable, Iterator, NamedTuple, Sequence

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary

from .._events import retraction, scalar
from .._events.file import WRITER
from .._events.records import FRAME_BYTES, read_records
from .._summaries import hparams
from . import kinds

Complain = Callable[[str], None]

# A place is a file's number and an offset in it, as one integer. Places rise in the order of reading.
OFFSET_BITS = 44
_OFFSET = 2**OFFSET_BITS - 1


class Point(NamedTuple):
    step: int
    wall_time: float
    value: float | Summary.Value  # A float for a scalar.


class FileChangedError(OSError):
    """A rerun has rewritten a file since it was indexed."""


class StoredFile:
    def __init__(self, path: str) -> None:
        self.path = path
        self.size = 0  # Up to the end of the last whole record.
        self.inode = 0
        self.whole = True  # Nothing after a torn or damaged record reaches TensorBoard.
        self.script: str | None = None  # None in a file of format version 1, or of another library.


class Series:
    """One tag's points, in the order in which they were written."""

    __slots__ = ("highest", "in_order", "kind", "kinds_seen", "places", "replaced", "steps")

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.kinds_seen = {kind}
        self.steps, self.places = array("q"), array("q")
        self.replaced = array("q")  # The places of the points that have been cut.
        self.in_order = True
        self.highest: dict[int, int] = {}  # By the number of each file that has the tag. Replaced points count.

    def cut(self, step: int) -> Sequence[int]:
        """Drop the points from `step` on, and return their places."""
        if self.in_order:
            count = bisect_left(self.steps, step)
            gone = self.places[count:]
            del self.steps[count:], self.places[count:]
        else:
            kept = [each < step for each in self.steps]
            gone = array("q", (place for place, keep in zip(self.places, kept) if not keep))
            self.steps, self.places = (array("q", itertools.compress(old, kept)) for old in (self.steps, self.places))
        self.replaced += gone
        return gone

    def last_step(self) -> int | None:
        return None if not self.steps else self.steps[-1] if self.in_order else max(self.steps)


class Index:
    """It takes 16 bytes a point, whatever the point holds."""

    def __init__(self, paths: Iterable[str], complain: Complain = lambda message: None) -> None:
        """`complain` gets a sentence for each file that is torn, damaged or foreign. The rest is read."""
        self.files = [StoredFile(path) for path in paths]
        self.tags: dict[str, Series] = {}
        self.hparams: list[tuple[int, bytes]] = []  # Each set, and the number of its file.
        for number, file in enumerate(self.files):
            self._read(number, file, complain)

    def points(self, tag: str, replaced: bool = False) -> Iterator[Point]:
        """In the order of their steps, or with `replaced`, the points that have been cut, as they were written."""
        series = self.tags[tag]
        places: Iterable[int] = sorted(series.replaced) if replaced else series.places
        if not (replaced or series.in_order):
            places = (place for _, place in sorted(zip(series.steps, series.places)))
        return self.points_at(tag, places)

    def points_at(self, tag: str, places: Iterable[int]) -> Iterator[Point]:
        for number, group in itertools.groupby(places, lambda place: place >> OFFSET_BITS):
            stored = self.files[number]
            with open(stored.path, "rb") as file:
                if os.fstat(file.fileno()).st_ino != stored.inode:
                    raise FileChangedError(f"{stored.path} has been rewritten")
                for place in group:
                    file.seek(place & _OFFSET)
                    length = int.from_bytes(file.read(12)[:8], "little")
                    yield _point(tag, file.read(length))

    def _read(self, number: int, stored: StoredFile, complain: Complain) -> None:
        def damaged(what: str) -> None:
            if stored.whole:
                stored.whole = False
                complain(f"{stored.path} {what}")

        base, offset, data = number << OFFSET_BITS, -FRAME_BYTES, b""
        try:
            with open(stored.path, "rb") as file:
                stored.inode = os.fstat(file.fileno()).st_ino
                for offset, data in read_records(file, damaged):
                    if plain := scalar.parse(data):
                        self._add(plain[0], kinds.SCALAR, plain[1], base + offset, stored)
                    else:
                        self._add_event(Event.FromString(data), base + offset, stored)
        except DecodeError:
            damaged(f"has a record at byte {offset:,} that is no event, and is read up to there")
        except OSError as error:
            damaged(f"cannot be read: {error.strerror}")
        stored.size = offset + len(data) + FRAME_BYTES

    def _add_event(self, event: Event, place: int, stored: StoredFile) -> None:
        for value in event.summary.value:
            tag = value.tag or value.node_name
            if value.HasField(retraction.FIELD):
                if tag in self.tags:
                    self.tags[tag].cut(event.step)
            else:
                self._add(tag, kinds.kind_of(value), event.step, place, stored)
                if tag == hparams.TAG:
                    self.hparams.append((place >> OFFSET_BITS, value.metadata.plugin_data.content))
        if event.session_log.status == SessionLog.START:
            for series in self.tags.values():
                series.cut(event.step)
        library, _, script = event.source_metadata.writer.partition(" ")
        if library == WRITER:
            stored.script = script

    def _add(self, tag: str, kind: str, step: int, place: int, stored: StoredFile) -> None:
        series = self.tags.get(tag) or self.tags.setdefault(tag, Series(kind))
        number = place >> OFFSET_BITS
        if kind != series.kind and kind:
            series.cut(retraction.FIRST_STEP)
            series.kind, series.replaced = kind, array("q")
            series.kinds_seen.add(kind)
        if series.steps and step <= (last := series.steps[-1]):
            if stored.script is not None:
                series.in_order &= step == last
            elif step < last or series.places[-1] >> OFFSET_BITS != number:
                series.cut(step)
        series.steps.append(step)
        series.places.append(place)
        if step >= series.highest.get(number, step):
            series.highest[number] = step


def tags_and_steps(data: bytes) -> list[tuple[str, int]]:
    """The points of one record that belong to a curve."""
    if plain := scalar.parse(data):
        return [plain[:2]]
    with contextlib.suppress(DecodeError):
        event = Event.FromString(data)
        values = [value for value in event.summary.value if not value.HasField(retraction.FIELD)]
        return [(value.tag, event.step) for value in values if kinds.kind_of(value) not in kinds.WITHOUT_HISTORY]
    return []


def _point(tag: str, data: bytes) -> Point:
    if plain := scalar.parse(data):
        return Point(plain[1], plain[3], plain[2])
    event = Event.FromString(data)
    value = next(value for value in event.summary.value if (value.tag or value.node_name) == tag)
    return Point(event.step, event.wall_time, value.simple_value if value.HasField("simple_value") else value)
