"""Finds the files that `nnabla.monitor` and `nnabla_cli train` leave behind, and the run and tags of each."""

from __future__ import annotations

import os
import sys
from typing import Iterator, NamedTuple

from .._history import kinds
from .._history.catch_up import CONVERTED
from .._history.index import OFFSET_BITS
from .._history.monitor_file import MonitorFile
from .._history.monitors import SERIES_FAMILY, TILE_FAMILY, TIMER_FAMILY, family_tag
from .._history.picture_files import NAME as PICTURE_NAME
from .._history.picture_files import PictureFiles
from .._history.replaced import FOLDER as REPLACED
from .._history.text_files import REPORT, SERIES, TIMER, TOTAL_SECONDS, ReportFile, SeriesFile, TimerFile
from .._support.paths import file_stem
from .._writer.output import Output

_SUFFIXES = {SERIES_FAMILY: SERIES, TIMER_FAMILY: TIMER, TILE_FAMILY: ""}  # In the order of their right to a name.
_MAX_COMPLAINTS = 100  # For each file.


class _Source(NamedTuple):
    file: MonitorFile
    run: str  # The directory whose events it belongs in.
    name: str  # What its tags begin with.


class _Stored(NamedTuple):
    """A tag that has events already."""

    run: str
    tag: str
    family: str
    last_place: int


def convert_tree(top: str) -> int:
    """Returns the number of bad lines and files, each of which has been named on stderr."""
    if not os.path.isdir(top):
        raise ValueError(f"{top} is not a directory")
    converter = _Converter()
    found = 0
    for directory, folders, files in os.walk(top, onerror=lambda error: converter.complain(str(error))):
        folders.sort()
        if any("tfevents" in name for name in files):
            converter.note_events(directory)
            folders[:] = [name for name in folders if name != REPLACED]
        for source in converter.find(directory, files, directory == top):
            converter.convert(source)
            found += 1
    converter.close()
    if not found:
        raise ValueError(f"{top} has no *.series.txt, *.timer.txt, PNG folder or {REPORT}")
    return converter.faults


class _Converter:
    def __init__(self) -> None:
        self.faults = 0
        self._complaints_left = _MAX_COMPLAINTS
        self._outputs: dict[str, Output] = {}
        self._stored: dict[
            str, _Stored
        ] = {}  # By the tag's file, because `a b/c` in one run is `c` in the folder `a-b`.

    def note_events(self, directory: str) -> None:
        tags = self._output(directory).stored().tags
        for tag, series in tags.items():
            total = tags.get(tag + TOTAL_SECONDS)
            last_file = max(series.highest)
            is_timer = total is not None and max(total.highest) == last_file
            family = TILE_FAMILY if series.kind == kinds.IMAGE else TIMER_FAMILY if is_timer else SERIES_FAMILY
            stored = _Stored(directory, tag, family, series.places[-1] if series.places else last_file << OFFSET_BITS)
            stem = file_stem(directory, tag)
            if stem not in self._stored or self._stored[stem].last_place < stored.last_place:
                self._stored[stem] = stored

    def find(self, directory: str, files: list[str], is_top: bool) -> Iterator[_Source]:
        files = sorted(name for name in files if not name.startswith("._"))  # Those are macOS's metadata.
        for file in files:
            path = os.path.join(directory, file)
            if file == REPORT:
                yield _Source(ReportFile(path), directory, "")
            for family, kind in ((SERIES_FAMILY, SeriesFile), (TIMER_FAMILY, TimerFile)):
                if file.endswith(suffix := _SUFFIXES[family]):
                    yield _Source(kind(path), directory, self._name(path[: -len(suffix)], family))
        run = directory if is_top else os.path.dirname(directory)
        for tiles in sorted({match[2] is None for match in map(PICTURE_NAME.fullmatch, files) if match}):
            name = self._name(directory, TILE_FAMILY) if tiles else _last_part(directory)
            yield _Source(PictureFiles(directory, tiles), run, name)

    def convert(self, source: _Source) -> None:
        self._complaints_left = _MAX_COMPLAINTS
        written = 0
        try:
            for ending in source.file.endings(self.complain):
                stored = self._stored.get(file_stem(source.run, source.name + ending))
                output = self._output(stored.run if stored else source.run)
                written += output.catch_up(source.file, ending, stored.tag if stored else source.name + ending)
                output.flush()
        except (OSError, ValueError) as error:
            self.complain(f"{source.file.path}: {getattr(error, 'strerror', None) or error}")
        print(f"{source.file.path}: {written:,} new points".encode(errors="replace").decode(), flush=True)

    def complain(self, message: str) -> None:
        self.faults += 1
        self._complaints_left -= 1
        if self._complaints_left >= -1:
            print(message if self._complaints_left >= 0 else "More follow, and are only counted.", file=sys.stderr)

    def close(self) -> None:
        for output in self._outputs.values():
            output.close()

    def _output(self, directory: str) -> Output:
        if directory not in self._outputs:
            self._outputs[directory] = Output(directory, CONVERTED)
        return self._outputs[directory]

    def _name(self, stem: str, family: str) -> str:
        """Monitors of different families may share a name, which tags cannot. The one that has it keeps it."""
        sharing = [other for other, suffix in _SUFFIXES.items() if other == family or os.path.exists(stem + suffix)]
        stored = self._stored.get(stem)
        keeper = stored.family if stored and stored.family in sharing else sharing[0]
        return _last_part(stem) if family == keeper else family_tag(_last_part(stem), family)


def _last_part(path: str) -> str:
    return os.fsencode(os.path.basename(os.path.abspath(path))).decode("utf-8", "replace")
