"""Appends whole records to an event file, or raises. Callers hold `lock`."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import time

from tensorboard.compat.proto.event_pb2 import Event

from .._support.process import fork_safe_lock
from .names import new_name
from .records import frame

lock = fork_safe_lock()

# `add_scalars` makes a run per key, and there may be more keys than the process has descriptors.
MAX_OPEN_FILES = 32
_descriptors: dict[str, int] = {}
APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
WRITER = "nnabla_tensorboard"  # In the first record of a file of format version 2 or later.


class EventFile:
    """The file that this process is writing in one directory. It begins at the first record."""

    def __init__(self, directory: str, suffix: str) -> None:
        self.directory = directory
        self.suffix = suffix
        self.path: str | None = None
        self.begun: set[str] = set()  # Every path that it has had.
        self._inode = 0

    def append(self, record: bytes) -> None:
        path = self.path
        # Writes to a deleted file succeed and go nowhere, so look before each one.
        if path is None or not os.access(path, os.F_OK):
            return self._begin(record)
        try:
            append_whole(_descriptors.get(path) or _open(path, APPEND), record)
        except OSError:
            self.end()  # A live TensorBoard may have read the torn bytes already, so the file is never used again.
            raise

    def is_intact(self) -> bool:
        """False if it has been deleted, or a rerun has put another file in its place."""
        try:
            return self.path is None or os.stat(self.path).st_ino == self._inode
        except OSError:
            return False

    def release(self) -> None:
        """Give the descriptor back. The next record goes to the same file."""
        if self.path in _descriptors:
            _close(self.path)

    def end(self) -> None:
        """The next record begins a new file."""
        self.release()
        self.path = None

    def _begin(self, record: bytes) -> None:
        self.end()
        os.makedirs(self.directory, exist_ok=True)
        path = os.path.join(self.directory, new_name(self.directory, self.suffix))
        descriptor = _open(path, APPEND | os.O_CREAT | os.O_EXCL)
        try:
            append_whole(descriptor, first_record() + record)
        except OSError:
            _close(path)
            with contextlib.suppress(OSError):
                os.remove(path)
            raise
        self.path, self._inode = path, os.fstat(descriptor).st_ino
        self.begun.add(path)


def append_whole(descriptor: int, data: bytes) -> None:
    """Write all of `data`, or raise with none of it left in the file."""
    written = os.write(descriptor, data)
    if written < len(data):
        try:
            # A short write has no errno. Asking for the rest either finishes it or tells the cause.
            written += os.write(descriptor, data[written:])
            if written < len(data):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError:
            with contextlib.suppress(OSError):
                os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
            raise


def _open(path: str, flags: int) -> int:
    if len(_descriptors) >= MAX_OPEN_FILES:
        _close(next(iter(_descriptors)))
    descriptor = _descriptors[path] = os.open(path, flags, 0o666)
    return descriptor


def _close(path: str) -> None:
    with contextlib.suppress(OSError, KeyError):
        os.close(_descriptors.pop(path))


def first_record() -> bytes:
    """It names the script, so that a later run can tell a rerun from another script that shares the directory."""
    source = {"writer": f"{WRITER} {script_name()}"}
    return frame(Event(wall_time=time.time(), file_version="brain.Event:2", source_metadata=source).SerializeToString())


def script_name() -> str:
    return ascii(os.path.basename(sys.argv[0]) if sys.argv else "")
