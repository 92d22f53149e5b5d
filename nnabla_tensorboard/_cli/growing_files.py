"""The monitors' files while another program writes them. Each holds only what its last `advance` found new.

`advance` returns False if the file has been written anew, so that what was read from it may no longer be true.
"""

from __future__ import annotations

import io
import re
from typing import Iterator

from .._history.picture_files import PictureFiles
from .._history.text_files import ReportFile, SeriesFile, TextFile, TimerFile
from .samples import is_settled

_CHECKED_BYTES = 256  # Of a file's part that has been read, this much of the end must still be there.
_EPOCH_LINE = re.compile(rb"^-?\d+:", re.MULTILINE)


class _GrowingText(TextFile):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._seen: tuple[int, int] | None = None
        self._offset = 0
        self._end = b""  # The last bytes before the offset.
        self._new = b""
        self._lines_before = 0

    def advance(self, settle: float) -> bool:
        self._lines_before += self._new.count(b"\n")
        self._new = b""
        if (state := self._state()) == self._seen:
            return True
        self._seen = state
        with open(self.path, "rb") as file:
            file.seek(self._offset - len(self._end))
            if file.read(len(self._end)) != self._end:
                return False
            content = file.read()
        # Half a line may parse too, as another number.
        self._new = content[: max(content.rfind(b"\n"), content.rfind(b"\r")) + 1]
        self._offset += len(self._new)
        self._end = (self._end + self._new[-_CHECKED_BYTES:])[-_CHECKED_BYTES:]
        return True

    def _lines(self) -> Iterator[tuple[int, str]]:
        return enumerate(io.TextIOWrapper(io.BytesIO(self._new), "utf-8-sig", "replace"), self._lines_before + 1)


class GrowingSeries(_GrowingText, SeriesFile): ...


class GrowingTimer(_GrowingText, TimerFile): ...


class GrowingReport(_GrowingText, ReportFile):
    _epoch_line = ""  # The last one before the new lines, which may begin with more of its values.

    def advance(self, settle: float) -> bool:
        if epochs := _EPOCH_LINE.findall(self._new):
            self._epoch_line = epochs[-1].decode()
        return super().advance(settle)

    def _lines(self) -> Iterator[tuple[int, str]]:
        yield self._lines_before, self._epoch_line
        yield from super()._lines()


class GrowingPictures(PictureFiles):
    def __init__(self, path: str, tiles: bool) -> None:
        super().__init__(path, tiles)
        self._tiles = tiles
        self._seen: set[tuple[int, str, int]] = set()

    def advance(self, settle: float) -> bool:
        super().__init__(self.path, self._tiles)
        for pictures in self._found.values():
            pictures[:] = [each for each in pictures if each not in self._seen and is_settled(each[2] / 1e9, settle)]
            self._seen.update(pictures)
        return True
