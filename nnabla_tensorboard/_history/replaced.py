"""The folder that keeps what an attempt replaces, and the one line that says so."""

from __future__ import annotations

import itertools
import os
import time
from functools import cached_property
from pathlib import Path

from .._remote.locations import shown
from .._support.notices import Notices
from .._support.paths import REPLACED


class ReplacedFolder:
    """`replaced/<date>_<time>/` in a log directory. It is made when the first file needs it."""

    def __init__(self, directory: str, notices: Notices) -> None:
        self._directory = directory
        self._notices = notices

    def path_for(self, original: str) -> str:
        """A free path for a file of the log directory, or of one of its folders."""
        target = self.path / os.path.relpath(original, self._directory)
        target.parent.mkdir(parents=True, exist_ok=True)
        return str(_free(target, "."))

    def announce(self, what: str) -> None:
        """Only an attempt's first call is heard."""
        self._notices.warn_once(
            self,
            f"This run replaces {what}. Nothing is deleted: `nnabla-tensorboard export --replaced "
            f"{shown(self._directory)}` lists replaced points, and replaced files go to the folder `{REPLACED}` there.",
        )

    @cached_property
    def path(self) -> Path:
        return _free(Path(self._directory, REPLACED, time.strftime("%Y-%m-%d_%H-%M-%S")), "_")


def _free(path: Path, separator: str) -> Path:
    others = (path.with_name(f"{path.name}{separator}{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], others) if not each.exists())
