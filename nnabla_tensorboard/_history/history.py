"""A directory's history, as one process sees it. Writers ask it before each point that is not simply their next.

This module tells when a new attempt begins, and `attempt.py` what that attempt replaces. A process is one attempt,
unless it makes a new writer and starts over with it, as a notebook does.
"""

from __future__ import annotations

import os
import time
from typing import Callable, NamedTuple

from tensorboard.compat.proto.summary_pb2 import SummaryMetadata

from .._events.outbox import Outbox
from .._support.notices import Notices
from . import kinds
from .attempt import Attempt, Track
from .monitors import Monitors, MonitorTags
from .source import Source

OUT_OF_ORDER = "out of order"  # The topic of the one warning about steps that go back.
_WAY_OUT = "Every point is stored, and `read_run` and `tensorboard --load_fast false` have them all."
_SECONDS_BETWEEN_LOOKS = 0.001  # At least.


class Handover(NamedTuple):
    """What a worker that receives a pickled writer needs, to go on with its parent's attempt."""

    earlier_files: list[str]
    tags: dict[str, tuple[str, SummaryMetadata, int]]  # Kind, metadata and last step.


class History:
    """Callers hold the event files' lock."""

    attempt: Attempt
    tracks: dict[str, Track]  # The attempt's.

    def __init__(self, outbox: Outbox, notices: Notices) -> None:
        self.monitors = Monitors(outbox.file.directory)
        self.parent: History | None = None  # That of the run above, for a sub-run.
        self.look_at = 0.0  # When to look around again.
        self.hparams: bytes | None = None  # This attempt's, as they are stored.
        self._hparams_time = 0.0
        self._outbox = outbox
        self._notices = notices
        self._sources: list[Source] = []  # Those that have logged.
        self._begin_attempt([])

    def expect(self, source: Source) -> None:
        """A writer has been made."""
        if not self._sources:
            self._begin_attempt(source.found)

    def admit(self, source: Source, tag: str = "", step: int | None = None) -> None:
        """Before a writer's first event. It begins a new attempt, unless it joins one that is under way."""
        if source.admitted:
            return
        source.admitted = True
        is_first = not self._sources
        self._sources = [other for other in self._sources if other.is_open]
        if any(other.key == source.key for other in self._sources):
            return  # A copy, such as a pool's worker gets with each task.
        if not is_first and self._starts_over(source, tag, step):
            self._begin_again(source)
        self._sources.append(source)
        if source.purge_step is not None and source.pid == os.getpid():
            self.attempt.purge(source.purge_step)

    def before_point(
        self, source: Source, tag: str, kind: str, metadata: SummaryMetadata, step: int | None
    ) -> tuple[Track, int]:
        """Replaces what the point makes stale. Returns its track, and its step, which is the tag's next by default."""
        self.admit(source, tag, step)
        if tag in self.tracks and self.tracks[tag].kind != kind:
            self._begin_again(source)
        if time.time() > self.look_at:
            self.look_around()
        attempt, counted = self.attempt, step is not None
        step = attempt.next_step(tag, kind) if step is None else step
        if counted and tag in self.tracks and self.tracks[tag].written < source.made:
            attempt.hand_over(tag, step)
        track = self.tracks.get(tag) or attempt.begin_tag(tag, kind, metadata, step, counted)
        if step < track.last and kind not in kinds.WITHOUT_HISTORY:
            self._notices.warn_once(
                OUT_OF_ORDER,
                f"{tag!r}: step {step} comes after step {track.last}, so TensorBoard drops the points from {step} on. "
                f"{_WAY_OUT} To start again on purpose, make the writer or the monitors again.",
            )
        track.writer = source if attempt.is_settled(tag, track, step) else None
        return track, step

    def begin_monitor(self, source: Source, monitor: MonitorTags, step: int) -> bool:
        """As `Attempt.begin_monitor`."""
        self.admit(source, monitor.name, step)
        return self.attempt.begin_monitor(monitor, step)

    def admits_hparams(self, source: Source, content: bytes, later: Callable[[], None] | None = None) -> bool:
        """A run has one set. If an earlier run's is in the way, `later` is called once it no longer need be."""
        self.admit(source)
        if self.hparams is not None and not kinds.same_settings(self.hparams, content):
            if source.made < self._hparams_time:
                return False
            self._begin_again(source)
        if self.attempt.admits_hparams(content):
            self.hparams, self._hparams_time = content, time.time()
            return True
        if later:
            self.attempt.offer_hparams(later)
        return False

    def has_other_hparams(self, content: bytes) -> bool:
        sets = [other for _, other in self.attempt.replacement.earlier.index.hparams] + [self.hparams or content]
        return not all(kinds.same_settings(other, content) for other in sets)

    def close(self, source: Source) -> None:
        if source.purge_step is not None and source.found:
            self.admit(source)
        source.is_open = False
        self.look_around()

    def needs_a_look(self, now: float) -> bool:
        """Ask once `look_at` has passed. It spares a process that logs alone the look around at every step."""
        if not self.attempt.neighbours.are_still_absent():
            return True
        self.look_at = now + _SECONDS_BETWEEN_LOOKS
        return False

    def look_around(self) -> None:
        """For other processes that log here. It takes a twentieth of the time at most."""
        began, neighbours, file = time.thread_time(), self.attempt.neighbours, self._outbox.file
        if file.directory:
            neighbours.look(self.tracks)
        # A worker that has inherited its writer leaves the warning to its parent.
        clash = neighbours.clash if self.attempt.pid == os.getpid() else None
        if clash and clash.is_ours_to_tell:
            self._notices.warn_once(
                OUT_OF_ORDER,
                f"{clash.tag!r}: several processes log it to {file.directory} at mixed steps, so TensorBoard "
                f"shows only a part. {_WAY_OUT} Or give each process a tag or a directory of its own.",
            )
        self.look_at = time.time() + max(_SECONDS_BETWEEN_LOOKS, 20 * (time.thread_time() - began))

    def handover(self) -> Handover:
        tags = {tag: (track.kind, track.metadata, track.last) for tag, track in self.tracks.items()}
        return Handover(list(self.attempt.replacement.paths), tags)

    def take_over(self, handover: Handover) -> None:
        self._begin_attempt(handover.earlier_files)
        self.attempt.pid = 0
        self._sources.append(Source(None))  # The sender's writer is open.
        for tag, (kind, metadata, last) in handover.tags.items():
            self.tracks[tag] = Track(kind, metadata, last, last)

    def _starts_over(self, source: Source, tag: str, step: int | None) -> bool:
        file, track = self._outbox.file, self.tracks.get(tag)
        if not ({*self.attempt.replacement.paths, *file.begun}.issuperset(source.found) and file.is_intact()):
            return True  # Another program has logged here meanwhile, or the directory has been cleared.
        if track is not None and (step is None or step > track.last):
            return False
        # It may bring other hparams at its end, and then its results must be in a file of their own.
        return not self._sources or (self.hparams is not None and self._hparams_time < source.made)

    def _begin_attempt(self, earlier: list[str]) -> None:
        above = self.parent.attempt if self.parent else None
        self.attempt = Attempt(self._outbox, earlier, self.monitors, self._notices, above)
        self.tracks = self.attempt.tracks
        self.hparams = None

    def _begin_again(self, source: Source) -> None:
        file = self._outbox.file
        earlier = sorted(filter(os.path.exists, {*source.found, *file.begun}))
        file.end()
        file.begun.clear()
        self._begin_attempt(earlier)
        self.attempt.beside_open_writer = any(other.is_open for other in self._sources if other is not source)
