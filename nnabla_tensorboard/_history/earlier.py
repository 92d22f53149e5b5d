"""The event files of earlier attempts, and the two things that a new attempt does to them.

It appends retractions to the file that holds the replaced points. So each file is right by itself, for readers such
as tbparse that take one file at a time, and deleting it leaves no stray retraction behind.

It sets tags aside where a retraction cannot help: TensorBoard keeps a tag's first kind and a run's first hparams for
good. The file is then copied to the `replaced` folder, and written again without those tags.
"""

from __future__ import annotations

import errno
import math
import os
import shutil
from bisect import bisect_left, bisect_right
from typing import Callable, Collection, Iterator, Mapping, Sequence

from tensorboard.compat.proto.event_pb2 import Event

from .._events import retraction, scalar
from .._events.file import APPEND, append_whole, first_record
from .._events.records import frame, read_records
from .._support.paths import replace_file
from . import kinds
from .index import OFFSET_BITS, Index, StoredFile
from .replaced import ReplacedFolder
from .text_files import TOTAL_SECONDS


class EarlierFiles:
    def __init__(self, paths: Sequence[str], read_only: bool = False) -> None:
        self._read_only = read_only
        self._load(paths)
        self._uncopied = {file.path: file.size for file in self.index.files}  # As they were before our retractions.
        lengths = {
            tag: len(series.steps)
            for tag, series in self.index.tags.items()
            if series.kind == kinds.SCALAR and not self._is_timer(tag)
        }
        counted = (series for series in self.index.tags.values() if series.kind in kinds.MONITORED and series.steps)
        self.lowest_step = min((series.steps[0] for series in counted), default=math.inf)
        enough = max(2, max(lengths.values(), default=0) / 2)
        # The training loss and its like, each with its first step. Whoever logs them again is training again.
        self.main_curves = {tag: min(self.index.tags[tag].steps) for tag, count in lengths.items() if count >= enough}

    def tags_beginning(self, name: str, with_endings: bool) -> list[str]:
        """The tag `name`, and `with_endings`, those that begin with `name/`."""
        below = self._sorted[bisect_left(self._sorted, name + "/") : bisect_left(self._sorted, name + "0")]
        return [name] * (name in self.index.tags) + (below if with_endings else [])

    def files_of(self, tags: Collection[str]) -> set[int]:
        return {number for tag in tags if tag in self.index.tags for number in self.index.tags[tag].highest}

    def retract(self, tag: str, step: int) -> bool:
        """Returns False if one of the files that have such points cannot take the retraction."""
        holders = [number for number, highest in self.index.tags[tag].highest.items() if highest >= step]
        return all([self._append(self.index.files[number], {tag: step}) for number in holders])  # noqa: C419

    def logged_after(self, replaced: Sequence[int]) -> dict[str, int]:
        """Given the places of a main curve's replaced points, each tag's first step that was logged among them.

        That needs no guess at which tags count iterations, and which epochs.
        """
        cuts: dict[str, int] = {}
        for number in sorted({place >> OFFSET_BITS for place in replaced}, reverse=True):
            here = replaced[bisect_left(replaced, number << OFFSET_BITS) :]
            begin, end = here[0], here[bisect_left(here, (number + 1) << OFFSET_BITS) - 1]
            for tag, series in self.index.tags.items():
                k = bisect_right(series.places, begin)
                if k < len(series.places) and series.places[k] >> OFFSET_BITS == number:
                    # A curve that was written in one go, after the others, tells nothing by its place.
                    alongside = series.places[k] < end or (k and series.places[k - 1] >> OFFSET_BITS == number)
                    if alongside:
                        cuts[tag] = series.steps[k]
        return cuts

    def set_aside(
        self,
        numbers: Collection[int],
        goes: Callable[[str], bool],
        replaced: ReplacedFolder,
        still_logged: Collection[str],
    ) -> list[str]:
        """Take the tags that `goes` accepts out of these files, and return them. The run's graph has the tag ""."""
        gone = []
        for number in numbers:
            file = self.index.files[number]
            if file.whole and os.path.getsize(file.path) != file.size:
                raise OSError(errno.EBUSY, "another process is writing to it", file.path)
        try:
            for number in sorted(numbers):
                file = self.index.files[number]
                tags = {tag: series for tag, series in self.index.tags.items() if number in series.highest}
                going = [tag for tag in tags if goes(tag)]
                self._copy(file, replaced)
                # A TensorBoard that is running holds the old file open, and reads these from it.
                unwanted = (tag for tag in going if tags[tag].kind not in kinds.WITHOUT_HISTORY)
                self._append(file, {tag: retraction.FIRST_STEP for tag in unwanted if tag not in still_logged})
                # Even an emptied file keeps its name: the Python loader never gets past a file that has vanished.
                keeps = len(going) < len(tags) or not goes("")
                replace_file(file.path, _records_without(file.path, goes) if keeps else [first_record()])
                gone += going
        finally:
            self._load([file.path for file in self.index.files])
        return gone

    def _load(self, paths: Sequence[str]) -> None:
        self.index = Index(paths)
        self._sorted = sorted(self.index.tags)

    def _is_timer(self, tag: str) -> bool:
        return tag.endswith(TOTAL_SECONDS) or tag + TOTAL_SECONDS in self.index.tags

    def _copy(self, file: StoredFile, replaced: ReplacedFolder) -> None:
        if file.path in self._uncopied:
            copy = shutil.copyfile(file.path, replaced.path_for(file.path))
            if file.whole:
                os.truncate(copy, self._uncopied[file.path])
            del self._uncopied[file.path]

    def _append(self, file: StoredFile, cuts: Mapping[str, int]) -> bool:
        if self._read_only or not file.whole:
            return False
        data = retraction.encode(cuts)
        try:
            descriptor = os.open(file.path, APPEND)
            try:
                append_whole(descriptor, data)
            finally:
                os.close(descriptor)
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        file.size += len(data)
        return True


def _records_without(path: str, goes: Callable[[str], bool]) -> Iterator[bytes]:
    with open(path, "rb") as file:
        for _, data in read_records(file, lambda message: None):
            if plain := scalar.parse(data):
                if not goes(plain[0]):
                    yield frame(data)
                continue
            event = Event.FromString(data)
            kept = [value for value in event.summary.value if not goes(value.tag)]
            if len(kept) == len(event.summary.value):
                if not (event.HasField("graph_def") and goes("")):
                    yield frame(data)
            elif kept:
                yield frame(
                    Event(wall_time=event.wall_time, step=event.step, summary={"value": kept}).SerializeToString()
                )
