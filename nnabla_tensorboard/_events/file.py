"""Appends whole records to an event file, or raises. Callers hold `lock`."""

from __future__ import annotations

import contextlib
import errno
import os
import platform
import time

from tensorboard.compat.proto.event_pb2 import Event

from .._support.process import fork_safe_lock
from .records import frame

lock = fork_safe_lock()

# `add_scalars` makes a run per key, and there may be more keys than the process has descriptors.
MAX_OPEN_FILES = 32
_descriptors: dict[str, int] = {}
APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
_last_stamp = 0


class EventFile:
    """The file that this process is writing in one directory. It begins at the first record."""

    def __init__(self, directory: str, suffix: str) -> None:
        self.directory = directory
        self.suffix = suffix
        self.path: str | None = None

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
        path = os.path.join(self.directory, _new_name(self.suffix))
        version = frame(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        descriptor = _open(path, APPEND | os.O_CREAT | os.O_EXCL)
        try:
            append_whole(descriptor, version + record)
        except OSError:
            _close(path)
            with contextlib.suppress(OSError):
                os.remove(path)
            raise
        self.path = path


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


def _new_name(suffix: str) -> str:
    # TensorBoard reads files in string order, so names must rise even where the clock is coarse.
    global _last_stamp
    _last_stamp = max(time.time_ns() // 1000, _last_stamp + 1)
    seconds, microseconds = divmod(_last_stamp, 1_000_000)
    return f"events.out.tfevents.{seconds:010d}.{microseconds:06d}.{platform.node()}.{os.getpid()}{suffix}"
