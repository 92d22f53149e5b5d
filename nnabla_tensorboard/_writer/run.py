"""A run: all that this process logs to one directory, whichever writer or monitor it comes through."""

from __future__ import annotations

import os
import time
import weakref
from collections import deque
from typing import Any, Callable

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata

from .._events import scalar
from .._events.file import EventFile, lock
from .._events.outbox import NoOutbox, Outbox
from .._events.records import event_files, frame
from .._history import kinds
from .._history.attempt import Attempt, Track
from .._history.monitors import Monitors, MonitorTags
from .._history.neighbours import is_of_living_relative, parent_pid
from .._history.reader import settings_in
from .._history.replacement import SCALAR_METADATA
from .._support.notices import Notices
from .._support.process import after_fork, at_exit
from .claims import Claims, Source

# TensorBoard's default loader hands data to the server in gRPC messages of at most 256 MiB.
MAX_RECORD_BYTES = 255 * 2**20
OUT_OF_ORDER = "out of order"  # The topic of the one warning about steps that go back.
_WAY_OUT = "Every point is stored, and `read_run` and `tensorboard --load_fast false` have them all."

_runs: weakref.WeakValueDictionary[tuple[str, str], Run] = weakref.WeakValueDictionary()
_kept: set[Run] = set()  # Those that came in a pickle, so that a pool's worker does not begin a file per task.
_recent: deque[Run] = deque(maxlen=8)  # So that a script that opens a writer for each point does not either.


class Run:
    """Asks history before each tag's first point, and appends the records to one file.

    Writers on one directory share a Run, because TensorBoard's Python loader follows only the newest file.
    """

    def __init__(self, directory: str | None, suffix: str = "", notices: Notices | None = None) -> None:
        """With no directory, events are checked and then dropped."""
        self.directory = directory
        self.notices = notices or Notices()
        self.claims = Claims()
        self.monitors = Monitors(directory or "")
        self._outbox = (Outbox if directory else NoOutbox)(EventFile(directory or "", suffix), self.notices)
        self._sources: list[Source] = []  # Those that have logged.
        self._hparams: tuple[bytes, float] | None = None  # This attempt's, and when they came.
        self._look_at = 0.0
        self._begin_attempt([], None)
        weakref.finalize(self, self._outbox.file.release).atexit = False

    @classmethod
    def at(cls, directory: str | os.PathLike[str], suffix: str, notices: Notices | None, source: Source) -> Run:
        directory = os.path.realpath(directory)
        source.found = [path for path in event_files(directory) if not is_of_living_relative(path)]
        with lock:
            run = _runs.get((directory, suffix))
            if run is None:
                run = _runs[directory, suffix] = cls(directory, suffix, notices)
                _recent.append(run)
            if not run._sources:
                run._begin_attempt(source.found, source.parent)
            return run

    def write_scalar(self, source: Source, tag: str, value: float, step: int | None, wall_time: float | None) -> int:
        """Returns the step."""
        now = time.time()
        with lock:
            track = self._tracks.get(tag)
            if (
                track is None
                or step is None
                or track.writer is not source
                or track.kind is not kinds.SCALAR
                or not track.last < step < 2**63
                or now > self._look_at
            ):
                track, step = self._prepare(source, tag, kinds.SCALAR, kinds.SCALAR, SCALAR_METADATA, step)
            self._outbox.put(scalar.record(tag, value, step, now if wall_time is None else wall_time))
            track.previous, track.last, track.written = track.last, step, now
            return step

    def write(
        self, source: Source, kind: str, tag: str, summary: Summary, step: int | None, wall_time: float | None
    ) -> int:
        """Returns the step."""
        now = time.time()
        _check_size(tag, summary.ByteSize())
        with lock:
            tracks = []
            given = step
            for value in summary.value:  # A mesh has one for each part.
                track = self._tracks.get(value.tag)
                if track and step is not None and track.writer is source and track.last < step and now < self._look_at:
                    self.claims.claim(source, value.tag, kind)
                else:
                    metadata = SummaryMetadata.FromString(kinds.metadata_of(value).SerializeToString())
                    track, step = self._prepare(source, value.tag, kind, kinds.kind_of(value), metadata, given)
                tracks.append(track)
            self.write_event(source, Event(step=step, summary=summary), now if wall_time is None else wall_time, tag)
            for track in tracks:
                track.previous, track.last, track.written = track.last, step or 0, now
            return step or 0

    def write_event(self, source: Source, event: Event, wall_time: float | None, tag: str) -> None:
        event.wall_time = time.time() if wall_time is None else wall_time
        data = event.SerializeToString()
        _check_size(tag, len(data))
        with lock:
            self.admit(source)
            self._outbox.put(frame(data))

    def begin_monitor(self, source: Source, monitor: MonitorTags, step: int) -> bool:
        with lock:
            self.admit(source, monitor.name, step)
            return self.attempt.begin_monitor(monitor, step)

    def admits_hparams(self, source: Source, content: bytes, later: Callable[[], None] | None = None) -> bool:
        """A run has one set. If an earlier run's is in the way, `later` is called once it no longer need be."""
        with lock:
            self.admit(source)
            if self._hparams and not _same_settings(self._hparams[0], content):
                if source.made < self._hparams[1] or not self.directory:
                    return False
                self._begin_again(source)
            if self.attempt.admits_hparams(content, _same_settings):
                self._hparams = content, time.time()
                return True
            if later:
                self.attempt.offer_hparams(later)
            return False

    def has_hparams(self) -> bool:
        return self._hparams is not None

    def has_other_hparams(self, content: bytes) -> bool:
        with lock:
            stored = [other for _, other in self.attempt.replacement.earlier.index.hparams]
            return not all(_same_settings(other, content) for other in [*stored, *(self._hparams or ())[:1]])

    def admit(self, source: Source, tag: str = "", step: int | None = None) -> None:
        """Before a writer's first event. It begins a new attempt, unless it joins one that is under way."""
        if source.admitted:
            return
        source.admitted = True
        if self._sources:
            file, track = self._outbox.file, self._tracks.get(tag)
            known = {*self.attempt.replacement.paths, *file.begun}
            changed = not (known.issuperset(source.found) and file.is_intact())
            goes_on = track is not None and (step is None or step > track.last)
            self._sources = [other for other in self._sources if other.is_open]
            if any(other.key == source.key for other in self._sources):
                return  # A copy, such as a pool's worker gets with each task.
            # It may bring other hparams at its end, and then its results must be in a file of their own.
            after_hparams = self._hparams is not None and self._hparams[1] < source.made
            if changed or (not goes_on and (after_hparams or not self._sources)):
                self._begin_again(source)
        self._sources.append(source)
        if source.purge_step is not None and source.pid == os.getpid():
            self.attempt.purge(source.purge_step)

    def flush(self) -> None:
        with lock:
            self._outbox.flush()

    def close(self, source: Source) -> int:
        """Returns how many events were lost. The run can still be written to."""
        with lock:
            if source.purge_step is not None and source.found:
                self.admit(source)
            source.is_open = False
            self._look_around()
            return self._outbox.close()

    def _prepare(
        self, source: Source, tag: str, kind: str, stored_kind: str, metadata: SummaryMetadata, step: int | None
    ) -> tuple[Track, int]:
        """All that a point may need before it is written. `stored_kind` is its kind as a reader will see it."""
        self.claims.claim(source, tag, kind)
        counted = step is not None
        if step is not None:
            check_step(tag, step)
        self.admit(source, tag, step)
        if tag in self._tracks and self._tracks[tag].kind != stored_kind:
            self._begin_again(source)
        if time.time() > self._look_at:
            self._look_around()
        attempt = self.attempt
        step = attempt.next_step(tag, stored_kind) if step is None else step
        check_step(tag, step)
        if counted and tag in self._tracks and self._tracks[tag].written < source.made:
            attempt.hand_over(tag, step)
        track = self._tracks.get(tag) or attempt.begin_tag(tag, stored_kind, metadata, step, counted)
        if step < track.last and stored_kind not in kinds.WITHOUT_HISTORY:
            self.notices.warn_once(
                OUT_OF_ORDER,
                f"{tag!r}: step {step} comes after step {track.last}, so TensorBoard drops the points from {step} on. "
                f"{_WAY_OUT} To start again on purpose, make the writer or the monitors again.",
            )
        track.writer = source if attempt.is_settled(tag, track, step) else None
        return track, step

    def _begin_attempt(self, earlier: list[str], parent: Run | None) -> None:
        above = parent.attempt if parent else None
        self.attempt: Attempt = Attempt(self._outbox, earlier, self.monitors, self.notices, above)
        self._tracks = self.attempt.tracks
        self._hparams = None

    def _begin_again(self, source: Source) -> None:
        file = self._outbox.file
        earlier = sorted(filter(os.path.exists, {*source.found, *file.begun}))
        file.end()
        file.begun.clear()
        self._begin_attempt(earlier, source.parent)
        self.attempt.beside_open_writer = any(other.is_open for other in self._sources if other is not source)

    def _look_around(self) -> None:
        """For other processes that log here. It takes a twentieth of the time at most."""
        began, neighbours = time.thread_time(), self.attempt.neighbours
        if self.directory:
            neighbours.look(self._tracks)
        # Of a pool's processes, one speaks: the parent that made the writer, or else the worker that came second.
        if (clash := neighbours.clash) and self.attempt.pid == os.getpid():  # noqa: SIM102
            if parent_pid() is None or clash.later_file in self._outbox.file.begun:
                self.notices.warn_once(
                    OUT_OF_ORDER,
                    f"{clash.tag!r}: several processes log it to {self.directory} at mixed steps, so TensorBoard "
                    f"shows only a part. {_WAY_OUT} Or give each process a tag or a directory of its own.",
                )
        self._look_at = time.time() + max(0.001, 20 * (time.thread_time() - began))

    def __reduce__(self) -> tuple[Any, ...]:
        with lock:
            tracks = {tag: (track.kind, track.metadata, track.last) for tag, track in self._tracks.items()}
            state = self.claims, list(self.attempt.replacement.paths), tracks
            return _reopen, (self.directory, self._outbox.file.suffix, *state)


def check_step(tag: str, step: float) -> None:
    if not -(2**63) <= step < 2**63:
        raise ValueError(f"{tag!r}: got step {step}; expected a 64-bit integer")


def _check_size(tag: str, size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise ValueError(
            f"{tag!r}: this record is {size / 2**20:.0f} MiB, and the limit is "
            f"{MAX_RECORD_BYTES // 2**20} MiB: TensorBoard cannot serve a larger one"
        )


def _same_settings(first: bytes, second: bytes) -> bool:
    """Their bytes may differ, since a map is stored in any order."""
    return settings_in(first) == settings_in(second)


def _reopen(directory: str | None, suffix: str, claims: Claims, earlier: list[str], tracks: dict[str, Any]) -> Run:
    with lock:
        run = _runs.get((directory or "", suffix))
        if run is None:
            run = Run(directory, suffix)
            run.claims = claims
            run._begin_attempt(earlier, None)
            run.attempt.pid = 0
            run._sources.append(Source())  # The sender's writer is open.
            for tag, (kind, metadata, last) in tracks.items():
                run._tracks[tag] = Track(kind, metadata, last, last)
            if directory:
                _runs[directory, suffix] = run
                _kept.add(run)
        return run


@at_exit
def _look_a_last_time() -> None:
    with lock:
        for run in list(_runs.values()):
            if run.attempt.pid == os.getpid():  # A data loader's worker must not read its parent's file.
                run._look_around()


@after_fork
def _begin_own_files() -> None:
    for run in list(_runs.values()):
        run._outbox.file.end()
        run._outbox.file.begun.clear()
