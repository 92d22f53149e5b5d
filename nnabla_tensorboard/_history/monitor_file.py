"""What history needs of the files that the stock monitors keep beside the events."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Iterator

from .index import Complain, Point
from .replaced import ReplacedFolder


class MonitorFile(ABC):
    """A series' or a timer's text file, an image monitor's PNG files, or `nnabla_cli train`'s report."""

    path: str

    @abstractmethod
    def endings(self, complain: Complain) -> list[str]:
        """What follows the monitor's name in each of the file's tags. Call it before `points`."""

    @abstractmethod
    def points(self, ending: str) -> Iterator[Point]:
        """One tag's points, in the order of their steps. The wall time is the file's."""

    def is_as_found(self) -> bool:
        """False once another monitor or worker has added to it: then it belongs to this attempt."""
        return True

    def cut(self, step: int, replaced: ReplacedFolder, complain: Complain) -> int:
        """Move what it has from `step` on to the `replaced` folder, and return how many points that is."""
        return 0
