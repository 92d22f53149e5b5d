"""Carries out what an attempt has decided: in the earlier event files, in its own, and in the monitors' files."""

from __future__ import annotations

import itertools
import os
from functools import cached_property
from typing import Callable, Collection, Sequence

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata

from .._events import retraction, scalar
from .._events.outbox import Outbox
from .._events.records import frame
from .._support.notices import Notices
from . import kinds
from .catch_up import CONVERTED, missing_points
from .earlier import EarlierFiles
from .index import Point
from .monitor_file import MonitorFile
from .monitors import Monitors
from .replaced import ReplacedFolder

_SCALARS_PER_WRITE = 100


class Replacement:
    def __init__(
        self, outbox: Outbox, paths: Sequence[str], monitors: Monitors, folder: ReplacedFolder, notices: Notices
    ) -> None:
        self.paths = paths  # Of the earlier event files.
        self.folder = folder
        self._outbox = outbox
        self._monitors = monitors
        self._notices = notices
        self._cut_at: dict[str, int] = {}
        self._unrepeated: dict[str, int] = {}

    @cached_property
    def earlier(self) -> EarlierFiles:
        """`convert` promises to change no file."""
        return EarlierFiles(self.paths, read_only=self._outbox.file.suffix == CONVERTED)

    def cut(self, tag: str, step: int) -> Sequence[int]:
        """Replace an earlier tag from `step` on, with its text or PNG files. Returns the replaced points' places."""
        gone = self._retract(tag, step)
        if gone:
            # Scripts log their settings as text at step 0 whenever they start, which is not the news.
            if len(gone) > 1 or self.earlier.index.tags[tag].kind != kinds.TEXT:
                self._announce(repr(tag), len(gone), step)
            for file in self._monitors.files_of(tag, self.earlier.index):
                self.cut_file(file, step)
        return gone

    def cut_own(self, tag: str, step: int, metadata: SummaryMetadata) -> None:
        """Replace what this process has logged."""
        self._outbox.put(retraction.encode({tag: step}, metadata))
        self.folder.announce(f"the points of {tag!r} from step {step} on")

    def cut_file(self, file: MonitorFile, step: int) -> None:
        def complain(message: str) -> None:
            self._notices.warn_once(
                (file.path, "unreadable"),
                f"{message}. The lines that can be read are kept, and the file as it was is in {self.folder.path}.",
            )

        try:
            if file.is_as_found() and (count := file.cut(step, self.folder, complain)):
                self._announce(os.path.basename(file.path), count, step)
        except OSError as error:
            self._notices.write_failed(file.path, error)

    def repeat_retraction(self, tag: str, metadata: SummaryMetadata, shared: bool) -> None:
        """Before a tag's first new point, for a running TensorBoard, which may have left the earlier file behind.

        Not if the tag is `shared` with other processes, whose points it would drop too.
        """
        step = self._unrepeated.pop(tag, None)
        if step is not None and not shared:
            self._outbox.put(retraction.encode({tag: step}, metadata))

    def purge(self, step: int) -> None:
        for tag in self.earlier.index.tags:
            self.cut(tag, step)
        self._outbox.put(retraction.encode_purge(step))

    def set_aside(self, numbers: Collection[int], goes: Callable[[str], bool], still_logged: Collection[str]) -> bool:
        """As `EarlierFiles.set_aside`, with the tags' text and PNG files. Returns whether it could be done."""
        index = self.earlier.index
        try:
            gone = self.earlier.set_aside(numbers, goes, self.folder, still_logged)
        except OSError as error:
            self._notices.warn_once(
                "set aside",
                f"Cannot set aside {error.filename}: {error.strerror}. TensorBoard may show it beside this run.",
            )
            return False
        self.folder.announce("an earlier one")
        for tag in gone:
            if tag not in still_logged and tag not in self.earlier.index.tags:
                if index.tags[tag].kind not in kinds.WITHOUT_HISTORY:
                    self._unrepeated[tag] = retraction.FIRST_STEP
                for file in self._monitors.files_of(tag, index):
                    self.cut_file(file, retraction.FIRST_STEP)
        return True

    def catch_up(self, file: MonitorFile, ending: str, tag: str, before: float) -> int:
        """Log the file's points that the events lack, up to the step `before`. Returns how many that is."""
        missing = missing_points(file, ending, self.earlier.index, tag)
        if missing.replace_from is not None:
            self._retract(tag, missing.replace_from)
        count, points = 0, itertools.takewhile(lambda point: point.step < before, missing.points)
        for first in points:
            self.repeat_retraction(tag, _metadata(first), shared=False)
            batch = [first, *itertools.islice(points, _SCALARS_PER_WRITE if isinstance(first.value, float) else 0)]
            self._outbox.put(b"".join([_record(tag, point) for point in batch]))
            count += len(batch)
        return count

    def _retract(self, tag: str, step: int) -> Sequence[int]:
        series = self.earlier.index.tags.get(tag)
        if series is None or series.kind in kinds.WITHOUT_HISTORY or step >= self._cut_at.get(tag, step + 1):
            return ()
        self._cut_at[tag] = step
        if max(series.highest.values()) >= step:
            if self.earlier.retract(tag, step):
                self._unrepeated[tag] = step
            elif series.places:
                (first,) = self.earlier.index.points_at(tag, series.places[:1])
                self._outbox.put(retraction.encode({tag: step}, _metadata(first)))
        return series.cut(step)

    def _announce(self, what: str, count: int, step: int) -> None:
        since = "" if step == retraction.FIRST_STEP else f" from step {step} on"
        points = f"{count:,} point{'s' * (count != 1)}"
        self.folder.announce(f"what an earlier one logged{since}, beginning with {points} of {what}")


def _record(tag: str, point: Point) -> bytes:
    step, wall_time, value = point
    if isinstance(value, float):
        return scalar.record(tag, value, step, wall_time)
    value.tag = tag
    return frame(Event(wall_time=wall_time, step=step, summary=Summary(value=[value])).SerializeToString())


def _metadata(point: Point) -> SummaryMetadata:
    return kinds.SCALAR_METADATA if isinstance(point.value, float) else kinds.metadata_of(point.value)
