"""Processes that log to the directory at the same time as this one, such as a pool's workers.

They replace nothing of each other's. But TensorBoard's default loader reads file after file, and drops a tag's points
when its step goes back. So a process whose file is no longer the newest begins another, which is enough when the
processes take turns. When their steps are mixed, only a warning is left.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import Collection, NamedTuple

from .._events.file import EventFile
from .._events.names import writer_pid
from .._events.records import FRAME_BYTES, event_files, read_records
from .index import tags_and_steps

_COARSEST_CLOCK = 0.05  # A directory may change twice within one tick of its modification time.


class Clash(NamedTuple):
    tag: str
    is_ours_to_tell: bool


class Neighbours:
    def __init__(self, file: EventFile, earlier: Collection[str]) -> None:
        self._file = file
        self._earlier = set(earlier)
        self._listed_at: int | None = None
        self._paths: list[str] = []  # Ours too.
        self._offsets: dict[str, int] = {}
        self._spans: dict[str, dict[str, list[int]]] = {}  # The lowest and highest step, by tag and then by file.
        self.clash: Clash | None = None

    def exist(self) -> bool:
        self._list()
        return any(path not in self._file.begun for path in self._paths)

    def are_still_absent(self) -> bool:
        """True only if there were none at the last look, and the directory has not changed since."""
        file = self._file
        try:
            return file.begun.issuperset(self._paths) and os.stat(file.directory).st_mtime_ns == self._listed_at
        except OSError:
            return False

    def hold(self, tag: str) -> bool:
        return any(path not in self._file.begun for path in self._spans.get(tag, ()))

    def look(self, own_tags: Collection[str]) -> None:
        """Begin a new file if that helps, and note a clash."""
        if not self.exist() or self.clash:
            return
        ours = self._file.begun
        self._read([path for path in self._paths if path not in ours])
        if any(tag in own_tags and self.hold(tag) for tag in self._spans):
            self._read([path for path in self._paths if path in ours])
        for tag, spans in self._spans.items():
            paths = sorted(spans)
            for earlier, later in zip(paths, paths[1:]):
                if spans[earlier][1] > spans[later][0] and not (earlier in ours and later in ours):
                    # Each of a pool's workers may see other steps mix first, but all see the same file come second.
                    self.clash = Clash(tag, parent_pid() is None or paths[1] in ours)
                    return
            if tag in own_tags and self._file.path and paths[-1] > self._file.path:
                self._file.end()

    def _list(self) -> None:
        try:
            changed = os.stat(self._file.directory).st_mtime_ns
            if changed == self._listed_at:
                return
            self._listed_at = changed if abs(time.time() - changed / 1e9) > _COARSEST_CLOCK else None
            self._paths = [path for path in event_files(self._file.directory) if path not in self._earlier]
        except OSError:
            self._listed_at, self._paths = None, []
        if not self._file.is_intact():
            self._file.end()

    def _read(self, paths: list[str]) -> None:
        for path in paths:
            with contextlib.suppress(OSError):
                if os.path.getsize(path) > self._offsets.get(path, 0):
                    self._read_on(path)

    def _read_on(self, path: str) -> None:
        with open(path, "rb") as file:
            file.seek(self._offsets.get(path, 0))
            for offset, data in read_records(file, lambda message: None):
                self._offsets[path] = offset + len(data) + FRAME_BYTES
                for tag, step in tags_and_steps(data):
                    span = self._spans.setdefault(tag, {}).setdefault(path, [step, step])
                    span[:] = min(span[0], step), max(span[1], step)


def parent_pid() -> int | None:
    """None unless this process is one of `multiprocessing`'s workers."""
    module = sys.modules.get("multiprocessing.process")
    parent = module and module.parent_process()
    return parent.pid if parent else None


def is_of_living_relative(path: str) -> bool:
    """Whether the file's writer is a child of this process, or if this is a worker, its parent or another worker."""
    parent, pid = parent_pid(), writer_pid(path)
    if pid is None or pid == os.getpid():
        return False
    import psutil

    try:
        writer = psutil.Process(pid)
        # A container that starts again hands out the same process ids. Start times are known to a second or so.
        is_writer = writer.status() != psutil.STATUS_ZOMBIE and writer.create_time() <= os.path.getmtime(path) + 2
        return is_writer and (pid == parent or writer.ppid() in (os.getpid(), parent and os.getppid()))
    except (psutil.Error, OSError):
        return False
