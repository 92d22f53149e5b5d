"""A run: all that this process logs to one directory, whichever writer or monitor it comes through."""

from __future__ import annotations

import os
import time
import weakref
from collections import deque
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata

from .._events import scalar
from .._events.file import EventFile, lock
from .._events.outbox import NoOutbox, Outbox
from .._events.records import MAX_RECORD_BYTES, frame
from .._history.attempt import Track
from .._history.history import Handover, History
from .._history.kinds import SCALAR, SCALAR_METADATA, kind_of, metadata_of
from .._history.source import Source
from .._support.notices import Notices
from .._support.process import Exit, after_fork, at_exit
from .claims import Claims

_runs: weakref.WeakValueDictionary[tuple[str, str], Run] = weakref.WeakValueDictionary()
_received: set[Run] = set()  # Those that came in a pickle are kept, or a pool's worker would begin a file per task.
_recent: deque[Run] = deque(maxlen=8)  # So would a script that opens a writer for each point.


class Run:
    """Appends the records to one file, and asks history first where a point is not simply its writer's next.

    Writers on one directory share a Run, because TensorBoard's Python loader follows only the newest file.
    """

    def __init__(self, directory: str | None, suffix: str = "", notices: Notices | None = None) -> None:
        """With no directory, events are checked and then dropped."""
        self.directory = directory
        self.notices = notices or Notices()
        self.claims = Claims()
        self._outbox = (Outbox if directory else NoOutbox)(EventFile(directory or "", suffix), self.notices)
        self.history = History(self._outbox, self.notices)
        weakref.finalize(self, self._outbox.file.release).atexit = False

    @classmethod
    def at(cls, directory: str, suffix: str, notices: Notices | None) -> Run:
        """`directory` is a real path."""
        with lock:
            run = _runs.get((directory, suffix))
            if run is None:
                run = _runs[directory, suffix] = cls(directory, suffix, notices)
                _recent.append(run)
            return run

    def write_scalar(self, source: Source, tag: str, value: float, step: int | None, wall_time: float | None) -> int:
        """Returns the step."""
        now, history = time.time(), self.history
        with lock:
            track = history.tracks.get(tag)
            if (
                track is None
                or step is None
                or track.writer is not source
                or track.kind is not SCALAR
                or not track.last < step < 2**63
                or (now > history.look_at and history.needs_a_look(now))
            ):
                self._check(source, tag, SCALAR, step)
                track, step = history.before_point(source, tag, SCALAR, SCALAR_METADATA, step)
            self._outbox.put(scalar.record(tag, value, step, now if wall_time is None else wall_time))
            track.previous, track.last, track.written = track.last, step, now
            return step

    def write(
        self, source: Source, kind: str, tag: str, summary: Summary, step: int | None, wall_time: float | None
    ) -> int:
        """Returns the step."""
        now, history, given, tracks = time.time(), self.history, step, []
        _check_size(tag, summary.ByteSize())
        with lock:
            for value in summary.value:  # A mesh has one for each part.
                track = self._track_if_next(source, kind, value.tag, given, now)
                if track is None:
                    self._check(source, value.tag, kind, given)
                    # A copy, because a part of the summary would keep all of it in memory.
                    metadata = SummaryMetadata.FromString(metadata_of(value).SerializeToString())
                    track, step = history.before_point(source, value.tag, kind_of(value), metadata, given)
                tracks.append(track)
            step = step or 0
            event = Event(wall_time=now if wall_time is None else wall_time, step=step, summary=summary)
            self._outbox.put(frame(event.SerializeToString()))
            for track in tracks:
                track.previous, track.last, track.written = track.last, step, now
            return step

    def write_event(self, source: Source, event: Event, wall_time: float | None) -> None:
        """One that history has no say in, such as the run's graph."""
        event.wall_time = time.time() if wall_time is None else wall_time
        _check_size("graph", event.ByteSize())
        with lock:
            self.history.admit(source)
            self._outbox.put(frame(event.SerializeToString()))

    def flush(self) -> None:
        with lock:
            self._outbox.flush()

    def close(self, source: Source) -> int:
        """Returns how many events were lost. The run can still be written to."""
        with lock:
            self.history.close(source)
            return self._outbox.close()

    def _track_if_next(self, source: Source, kind: str, tag: str, step: int | None, now: float) -> Track | None:
        """None if history must be asked. `write_scalar` has the same test, to save the call."""
        history = self.history
        track = history.tracks.get(tag)
        if track and step and track.writer is source and track.kind == kind and track.last < step < 2**63:
            return None if now > history.look_at and history.needs_a_look(now) else track
        return None

    def _check(self, source: Source, tag: str, kind: str, step: int | None) -> None:
        self.claims.claim(source, tag, kind)
        track = self.history.tracks.get(tag)
        check_step(tag, step if step is not None else track.last + 1 if track else 0)

    def __reduce__(self) -> tuple[Any, ...]:
        with lock:
            return _reopen, (self.directory, self._outbox.file.suffix, self.claims, self.history.handover())


def check_step(tag: str, step: float) -> None:
    if not -(2**63) <= step < 2**63:
        raise ValueError(f"{tag!r}: got step {step}; expected a 64-bit integer")


def _check_size(tag: str, size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise ValueError(
            f"{tag!r}: this record is {size / 2**20:.0f} MiB, and the limit is "
            f"{MAX_RECORD_BYTES // 2**20} MiB: TensorBoard cannot serve a larger one"
        )


def _reopen(directory: str | None, suffix: str, claims: Claims, handover: Handover) -> Run:
    with lock:
        run = _runs.get((directory or "", suffix))
        if run is None:
            run = Run(directory, suffix)
            run.claims = claims
            run.history.take_over(handover)
            if directory:
                _runs[directory, suffix] = run
                _received.add(run)
        return run


@at_exit(Exit.HISTORY)
def _look_a_last_time() -> None:
    with lock:
        for run in list(_runs.values()):
            if run.history.attempt.pid == os.getpid():  # A data loader's worker must not read its parent's file.
                run.history.look_around()


@after_fork
def _begin_own_files() -> None:
    for run in list(_runs.values()):
        run._outbox.file.end()
        run._outbox.file.begun.clear()
