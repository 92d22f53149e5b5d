"""A stored directory's event files, copied to a temporary folder for a reader."""

from __future__ import annotations

import os
import posixpath
import shutil
import tempfile
import weakref
from pathlib import Path

from . import pieces
from .download import download
from .store import Store


class StoredRuns:
    """The runs under a URL. The copies last as long as this does."""

    def __init__(self, url: str) -> None:
        self._store = Store(url)
        self.url = self._store.name
        self._files: dict[str, dict[str, pieces.Pieces]] = {}  # By run, as TensorBoard names it.
        stored = pieces.by_file(self._store.list())
        if not stored:
            raise FileNotFoundError(f"{self.url} does not exist, or is empty")
        for name in filter(pieces.is_events, stored):
            self._files.setdefault(posixpath.dirname(name) or ".", {})[name] = stored[name]
        self.names = sorted(self._files)
        self._folder = Path(tempfile.mkdtemp(prefix="nnabla_tensorboard-"))
        weakref.finalize(self, _remove, self._folder, os.getpid())

    def fetch(self, run: str) -> str:
        """Returns the local directory."""
        download(self._store, self._files[run], self._folder)
        return os.fspath(self._folder / run)


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child shares the folder.
        shutil.rmtree(folder, ignore_errors=True)
