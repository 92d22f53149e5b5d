"""The monitors that this process has made in a directory, and the files that belong to a tag."""

from __future__ import annotations

import re
import time
import weakref
from typing import Hashable

from .._support.paths import file_stem
from . import kinds
from .counts import Count
from .index import Index
from .monitor_file import MonitorFile
from .picture_files import PictureFiles
from .text_files import SERIES, TIMER, TOTAL_SECONDS, SeriesFile, TimerFile

# A series, a timer and a tile may share a name, which tags cannot. All but one get their family after the name.
SERIES_FAMILY, TIMER_FAMILY, TILE_FAMILY = "series", "timer", "images"
PICTURE_ENDINGS, TIMER_ENDINGS = r"/\d+", f"({TOTAL_SECONDS})?"


def family_tag(name: str, family: str) -> str:
    return f"{name} ({family})"


class MonitorTags:
    """A monitor's tags begin together, at its first index, whether or not a point is due there."""

    def __init__(self, name: str, endings: str, file: MonitorFile | None) -> None:
        self.name = name
        self.endings = endings  # A regex for what follows the name.
        self.file = file
        self.made = time.time()
        self.count: Count | None = None  # None until its first index.

    def owns(self, tag: str) -> bool:
        return tag.startswith(self.name) and bool(re.fullmatch(self.endings, tag[len(self.name) :], re.DOTALL))


class Monitors:
    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._monitors: weakref.WeakSet[MonitorTags] = weakref.WeakSet()
        self._files: weakref.WeakValueDictionary[Hashable, MonitorFile] = weakref.WeakValueDictionary()

    def add(self, monitor: MonitorTags) -> None:
        self._monitors.add(monitor)
        if monitor.file:
            self._files[monitor.file.path, monitor.endings] = monitor.file

    def waiting(self) -> list[MonitorTags]:
        """Those that have had no index yet."""
        return [monitor for monitor in self._monitors if monitor.count is None]

    def files_of(self, tag: str, index: Index) -> list[MonitorFile]:
        """The text or PNG files that may hold a stored tag's points, whether or not its monitor has been made."""
        kind = index.tags[tag].kind
        name = re.sub(rf" \(({SERIES_FAMILY}|{TIMER_FAMILY}|{TILE_FAMILY})\)$", "", tag)
        if kind == kinds.SCALAR and tag + TOTAL_SECONDS in index.tags:
            path = file_stem(self._directory, name + TIMER)
            return [self._files.get((path, TIMER_ENDINGS)) or TimerFile(path)]
        if kind == kinds.SCALAR:
            path = file_stem(self._directory, name + SERIES)
            return [self._files.get((path, "")) or SeriesFile(path)]
        if kind != kinds.IMAGE:
            return []
        folders = [(name, ""), *([(tag[: -len("/0")], PICTURE_ENDINGS)] if tag.endswith("/0") else [])]
        paths = [(file_stem(self._directory, folder), endings) for folder, endings in folders]
        return [self._files.get((path, endings)) or PictureFiles(path, tiles=not endings) for path, endings in paths]
