"""A run: all that this process logs to one directory, whichever writer or monitor it comes through."""

from __future__ import annotations

import contextlib
import os
import time
import weakref
from typing import Any, Callable

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary

from .._events import scalar
from .._events.file import EventFile, lock
from .._events.outbox import Outbox
from .._events.records import event_files, frame, read_events
from .._support.notices import Notices
from .._support.process import after_fork

# TensorBoard's default loader hands data to the server in gRPC messages of at most 256 MiB.
MAX_RECORD_BYTES = 255 * 2**20

_runs: weakref.WeakValueDictionary[tuple[str, str], Run] = weakref.WeakValueDictionary()
_received: set[Run] = set()  # Kept, so that a pool's worker does not begin a file per task.


class Run:
    """Gives events their steps, keeps each tag to one kind, and appends them to one file.

    Writers on one directory share a Run, because TensorBoard's Python loader follows only the newest file.
    """

    def __init__(self, directory: str | None, suffix: str = "", notices: Notices | None = None) -> None:
        """With no directory, events are checked and then dropped."""
        self.directory = directory
        self.notices = notices or Notices()
        self.name_owners: dict[str, str] = {}  # Which of series, timer and images has each name as its tag.
        self._suffix = suffix
        self._outbox = Outbox(EventFile(directory, suffix), self.notices) if directory else None
        self._kinds: dict[str, str] = {}
        self._steps: dict[str, int] = {}
        self._purge_step: int | None = None
        self._earlier_files: list[str] = []
        self._earlier_steps: dict[str, int] = {}
        if self._outbox:
            weakref.finalize(self, self._outbox.file.release).atexit = False

    @classmethod
    def at(cls, directory: str | os.PathLike[str], suffix: str = "", notices: Notices | None = None) -> Run:
        directory = os.path.realpath(directory)
        with lock:
            run = _runs.get((directory, suffix))
            if run is None:
                run = _runs[directory, suffix] = cls(directory, suffix, notices)
            run._catch_up()
            return run

    def write(self, kind: str, tag: str, summary: Summary, step: int | None, wall_time: float | None) -> int:
        """Returns the step."""
        with lock:
            for value in summary.value:
                self.claim(value.tag, kind)
            if step is None:
                step = self.next_step(tag)
            self.write_event(Event(step=step, summary=summary), wall_time, tag)
            self._steps[tag] = step
            return step

    def write_scalar(self, tag: str, value: float, step: int | None, wall_time: float | None) -> int:
        """Returns the step."""
        with lock:
            if self._kinds.get(tag) != "scalar":
                self.claim(tag, "scalar")
            if step is None:
                step = self.next_step(tag)
            check_step(tag, step)
            self._put(scalar.serialize(tag, value, step, time.time() if wall_time is None else wall_time))
            self._steps[tag] = step
            return step

    def write_event(self, event: Event, wall_time: float | None, tag: str) -> None:
        event.wall_time = time.time() if wall_time is None else wall_time
        size = event.ByteSize()
        if size > MAX_RECORD_BYTES:
            raise ValueError(
                f"{tag!r}: this record is {size / 2**20:.0f} MiB, and the limit is "
                f"{MAX_RECORD_BYTES // 2**20} MiB: TensorBoard cannot serve a larger one"
            )
        with lock:
            self._put(event.SerializeToString())

    def claim(self, tag: str, kind: str) -> None:
        """TensorBoard loses data, or answers HTTP 500, when a tag changes its kind."""
        if not isinstance(tag, str):
            raise TypeError(f"A tag must be a str; got {type(tag).__name__} {tag!r:.60}")
        held = self._kinds.setdefault(tag, kind)
        if held != kind:
            raise ValueError(f"{tag!r} already holds {held} data; give the {kind} data a tag of its own")

    def next_step(self, tag: str) -> int:
        return self._steps.get(tag, -1) + 1

    def purge_from(self, step: int) -> None:
        """Have TensorBoard's Python loader drop every tag from `step` on."""
        self._purge_step = step

    def retract(self, owns: Callable[[str], Any], step: int) -> None:
        """Have the default loader drop what was logged from `step` on, under the tags that the caller owns.

        That loader drops a tag's later points when a step goes back. For a tag with no new point at
        `step`, the step goes back on an empty value of an obsolete type, which neither loader shows.
        """
        with lock:
            for tag, last in {**self.earlier_steps(), **self._steps}.items():
                if last >= step and self._steps.get(tag) != step and owns(tag):
                    nothing = Summary(value=[{"tag": tag, "obsolete_old_style_histogram": b""}])
                    self.write_event(Event(step=step, summary=nothing), None, tag)
                    self._steps[tag] = step - 1

    def earlier_steps(self) -> dict[str, int]:
        """Each tag's last step in the files that were here before this run began."""
        with lock:
            while self._earlier_files:
                with contextlib.suppress(OSError):
                    for event in read_events(self._earlier_files.pop(0)):
                        for value in event.summary.value:
                            retracted = value.HasField("obsolete_old_style_histogram")
                            self._earlier_steps[value.tag] = event.step - retracted
            return self._earlier_steps

    def flush(self) -> None:
        with lock:
            if self._outbox:
                self._outbox.flush()

    def close(self) -> int:
        """Returns how many events were lost. The run can still be written to."""
        with lock:
            if not self._outbox:
                return 0
            if self._purge_step is not None and event_files(self._outbox.file.directory):
                self._write_purge()
            return self._outbox.close()

    def _put(self, data: bytes) -> None:
        if self._purge_step is not None:
            self._write_purge()
        if self._outbox:
            self._outbox.put(frame(data))

    def _write_purge(self) -> None:
        start = Event(step=self._purge_step, session_log=SessionLog(status=SessionLog.START))
        self._purge_step = None
        for _ in range(2):  # The Python loader skips a run's first START.
            self.write_event(start, None, "purge_step")

    def _catch_up(self) -> None:
        """A notebook keeps old writers alive while the directory is deleted or other programs write to it."""
        if self._outbox:
            file = self._outbox.file
            present = event_files(file.directory)
            if file.path is None or file.path not in present[-1:]:
                if file.path and not present:
                    self._kinds.clear()
                    self._steps.clear()
                file.end()
                self._earlier_files, self._earlier_steps = present, {}

    def __reduce__(self) -> tuple[Any, ...]:
        with lock:
            earlier = list(self._earlier_files), dict(self._earlier_steps)
            tags = dict(self._kinds), dict(self._steps), dict(self.name_owners)
            return _reopen, (self.directory, self._suffix, tags, earlier)


def check_step(tag: str, step: float) -> None:
    if not -(2**63) <= step < 2**63:
        raise ValueError(f"{tag!r}: got step {step}; expected a 64-bit integer")


def _reopen(directory: str | None, suffix: str, tags: tuple[dict, dict, dict], earlier: tuple[list, dict]) -> Run:
    with lock:
        run = _runs.get((directory or "", suffix))
        if run is None:
            run = Run(directory, suffix)
            run._kinds, run._steps, run.name_owners = tags
            run._earlier_files, run._earlier_steps = earlier
            if directory:
                _runs[directory, suffix] = run
                _received.add(run)
        return run


@after_fork
def _begin_own_files() -> None:
    for run in list(_runs.values()):
        run._purge_step = None
        if run._outbox:
            run._outbox.file.end()
