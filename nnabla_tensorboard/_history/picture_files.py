"""The PNG files of an image monitor: `<index>-<k>.png`, or for a tile, `<index>.png`."""

from __future__ import annotations

import contextlib
import io
import os
import re
from pathlib import Path
from typing import Iterator

from .._summaries import image
from .index import Complain, Point
from .monitor_file import MonitorFile
from .replaced import ReplacedFolder

NAME = re.compile(r"(\d{6,18})(?:-(\d{3,}))?\.png")


class PictureFiles(MonitorFile):
    """Those that were in the folder when this was made. A MonitorImage and a tile may share the folder."""

    def __init__(self, path: str, tiles: bool) -> None:
        self.path = path
        self._found: dict[str, list[tuple[int, str, int]]] = {}  # Step, name and time, by the ending of the tag.
        self._complain: Complain = lambda message: None
        self._unreadable: set[str] = set()
        with contextlib.suppress(OSError), os.scandir(path) as entries:
            for entry in entries:
                if (match := NAME.fullmatch(entry.name)) and tiles == (match[2] is None):
                    pictures = self._found.setdefault("" if tiles else f"/{int(match[2])}", [])
                    pictures.append((int(match[1]), entry.name, entry.stat().st_mtime_ns))

    def endings(self, complain: Complain) -> list[str]:
        self._complain = complain
        return sorted(self._found)

    def points(self, ending: str) -> Iterator[Point]:
        from PIL import Image

        for step, name, modified in sorted(self._found[ending]):
            path = Path(self.path, name)
            try:
                content = path.read_bytes()
                with Image.open(io.BytesIO(content)) as picture:
                    picture.verify()
            # SyntaxError is Pillow's word for a bad chunk.
            except (OSError, SyntaxError, Image.DecompressionBombError):
                if name not in self._unreadable:
                    self._unreadable.add(name)
                    self._complain(f"{path}: not a whole, readable PNG file")
            else:
                shape = picture.height, picture.width, len(picture.getbands())
                yield Point(step, modified / 1e9, image.summary("", shape, content).value[0])

    def cut(self, step: int, replaced: ReplacedFolder, complain: Complain) -> int:
        moved = 0
        for pictures in self._found.values():
            for found, name, modified in pictures:
                path = os.path.join(self.path, name)
                with contextlib.suppress(FileNotFoundError):
                    if found >= step and os.stat(path).st_mtime_ns == modified:  # Or else it has been written anew.
                        os.replace(path, replaced.path_for(path))
                        moved += 1
            pictures[:] = [picture for picture in pictures if picture[0] < step]
        return moved

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_complain": print}
