"""Decides what a new attempt replaces. An attempt is one start of a script, or of a notebook's training cell.

1. A tag replaces its earlier points from the step at which this attempt began to count. Other tags stay.
2. An attempt that logs the earlier run's main curve, such as its loss, for two steps is training again. If it began
   at that curve's beginning, the earlier run is set aside whole, unless another script wrote it. Otherwise, the
   monitors that are still waiting for their first index lose what was logged after the point of resume.
3. Hparams stay beside their own results: new ones take the run over only when the attempt does.
"""

from __future__ import annotations

import contextlib
import os
from typing import Callable

from tensorboard.compat.proto.summary_pb2 import SummaryMetadata

from .._events.file import script_name
from .._events.outbox import Outbox
from .._summaries import hparams
from .._support.notices import Notices
from . import kinds
from .counts import Count, Counts, MonitorCount
from .monitors import Monitors, MonitorTags
from .neighbours import Neighbours, parent_pid
from .replaced import ReplacedFolder
from .replacement import Replacement


class Track(Count):
    """A tag that this attempt logs."""

    __slots__ = ("kind", "metadata", "writer", "written")

    def __init__(self, kind: str, metadata: SummaryMetadata, start: int, first: int) -> None:
        super().__init__(start, first)
        self.kind = kind
        self.metadata = metadata
        self.writer: object = None  # Whose next point needs no decision, if its step rises.
        self.written = self.began


class Attempt:
    def __init__(
        self, outbox: Outbox, earlier: list[str], monitors: Monitors, notices: Notices, parent: Attempt | None
    ) -> None:
        """`earlier` are the event files that were there before. A sub-run shares its `parent`'s counts and folder."""
        directory = outbox.file.directory
        folder = parent.replacement.folder if parent else ReplacedFolder(directory, notices)
        self.replacement: Replacement = Replacement(outbox, earlier, monitors, folder, notices)
        self.neighbours = Neighbours(outbox.file, earlier)
        self.tracks: dict[str, Track] = {}
        self.pid = os.getpid()  # A worker that inherits the attempt leaves rule 2 to this process.
        self.beside_open_writer = False  # Whose curves may go on, so that they must not be set aside.
        self._directory = directory
        self._monitors = monitors
        self._counts: Counts = parent._counts if parent else Counts()
        self._begun_monitors: set[str] = set()
        self._taken: dict[str, int] = {}  # The earlier tags that this attempt logs, with their first steps.
        self._continued: set[str] = set()  # Those of them that keep some of their points.
        self._restarted: set[str] = set()  # Of the main curves.
        self._resumed: set[str] = set()
        self._after_resume: dict[str, int] = {}  # Each tag's first step after the point of resume.
        self._is_training = False
        self._adopt_hparams: Callable[[], None] | None = None

    def next_step(self, tag: str, kind: str) -> int:
        """For a call with no step, which replaces nothing."""
        if tag in self.tracks:
            return self.tracks[tag].last + 1
        series = self.replacement.earlier.index.tags.get(tag)
        last = series.last_step() if series and series.kind == kind else None
        return 0 if last is None else last + 1

    def begin_tag(self, tag: str, kind: str, metadata: SummaryMetadata, step: int, counted: bool) -> Track:
        """Before a tag's first point. Its step is `counted` if the script gave it."""
        counted = counted and kind not in kinds.WITHOUT_HISTORY
        start = self._counts.start_of(step) if counted else None
        earlier = self.replacement.earlier
        if tag in earlier.index.tags:
            if counted and tag not in self._taken:
                self._take(tag, start, step)
            if (series := earlier.index.tags.get(tag)) and series.kinds_seen != {kind}:
                self.replacement.set_aside(earlier.files_of([tag]), tag.__eq__, self._logged())
        shared = self.pid != os.getpid() or parent_pid() is not None or self.neighbours.hold(tag)
        self.replacement.repeat_retraction(tag, metadata, shared)
        track = Track(kind, metadata, step if start is None else start, self._taken.get(tag, step))
        track.previous = track.last = step
        if counted:
            self._counts.follow((self._directory, tag), track)
        self.tracks[tag] = track
        return track

    def hand_over(self, tag: str, step: int) -> bool:
        """A writer or monitor that was made after a tag's last point logs it. Returns whether the tag begins anew."""
        track = self.tracks[tag]
        start = self._counts.start_of(step, since=track.written)
        start = step if start is None else start
        if track.last < start or track.kind in kinds.WITHOUT_HISTORY:
            return False
        self.replacement.cut(tag, start)
        self.replacement.cut_own(tag, start, track.metadata)
        self._taken[tag] = step
        del self.tracks[tag]
        return True

    def begin_monitor(self, monitor: MonitorTags, step: int) -> bool:
        """At a monitor's first index. Returns whether an earlier run had reached a step before this attempt's start."""
        earlier, file = self.replacement.earlier, monitor.file
        again = monitor.name in self._begun_monitors
        self._begun_monitors.add(monitor.name)
        own = [tag for tag in (self.tracks if again else [monitor.name]) if tag in self.tracks and monitor.owns(tag)]
        start = self._counts.start_of(step, since=max((self.tracks[tag].written for tag in own), default=0.0))
        handed_over = [self.hand_over(tag, step) for tag in own if self.tracks[tag].written < monitor.made]
        stored = [tag for tag in self._stored_tags(monitor) if tag not in self._taken and tag not in self.tracks]
        cut = min((self._cut_for(tag, start, step) for tag in stored), default=step if start is None else start)
        if file and not again and not own and file.is_as_found():
            self._catch_up(monitor, cut)
        for tag in stored:
            self._take(tag, cut, step)
        if file and (any(handed_over) or not own):
            self.replacement.cut_file(file, cut)
        monitor.count = MonitorCount(step if start is None else start, step)
        self._counts.follow((self._directory, monitor.name, monitor.endings), monitor.count)
        return earlier.lowest_step < monitor.count.start

    def is_settled(self, tag: str, track: Track, step: int) -> bool:
        """Before each of a tag's points, until the answer is yes. Rule 2 waits for a main curve's second step."""
        if self._is_training or not (tag in self._restarted or tag in self._resumed):
            return True
        if step > track.first:
            self._begin_training()
        return self._is_training

    def purge(self, step: int) -> None:
        for tag, track in list(self.tracks.items()):
            if track.last >= step and track.kind not in kinds.WITHOUT_HISTORY:
                self.replacement.cut_own(tag, step, track.metadata)
                del self.tracks[tag]
        self.replacement.purge(step)

    def admits_hparams(self, content: bytes) -> bool:
        """Whether they can be this run's. Others that are in the way are set aside, if their results have gone."""
        earlier = self.replacement.earlier
        holders = {number for number, other in earlier.index.hparams if not kinds.same_settings(other, content)}
        if not holders:
            return True
        curves = [tag for tag in earlier.main_curves if earlier.files_of([tag]) & holders]
        if self._restarted or (self._is_training and self._wrote(holders)):
            return self.replacement.set_aside(holders, hparams.TAG.__eq__, self._logged())
        if any(earlier.index.tags[tag].steps for tag in curves):
            return False
        # No curve goes with them: their results are single numbers, as those of a search are.
        results = {tag for tag, series in earlier.index.tags.items() if series.kind in (kinds.SCALAR, kinds.HPARAMS)}
        return self.replacement.set_aside(holders, (results - self._continued).__contains__, self._logged())

    def offer_hparams(self, adopt: Callable[[], None]) -> None:
        """`adopt` is called if this attempt turns out to take the run over."""
        self._adopt_hparams = self._adopt_hparams or adopt

    def _stored_tags(self, monitor: MonitorTags) -> list[str]:
        earlier = self.replacement.earlier
        tags = [tag for tag in earlier.tags_beginning(monitor.name, bool(monitor.endings)) if monitor.owns(tag)]
        if monitor.file and (dashed := monitor.name.replace(" ", "-")) != monitor.name:  # As `convert` names it.
            converted = earlier.tags_beginning(dashed, bool(monitor.endings))
            tags += [tag for tag in converted if monitor.owns(monitor.name + tag[len(dashed) :])]
        return tags

    def _cut_for(self, tag: str, start: int | None, step: int) -> int:
        if start is not None:
            return start
        return min(step, self._after_resume.get(tag, step)) if self._is_training else step

    def _take(self, tag: str, start: int | None, step: int) -> None:
        earlier, cut = self.replacement.earlier, self._cut_for(tag, start, step)
        self._taken[tag] = step
        gone = self.replacement.cut(tag, cut)
        if tag in earlier.index.tags and earlier.index.tags[tag].steps:
            self._continued.add(tag)
        if tag in earlier.main_curves:
            if not (self._restarted or self._resumed):
                self._after_resume = earlier.logged_after(gone)
            # A series' first point is at the end of its first interval, so a resume may come before it.
            from_beginning = cut <= min(earlier.main_curves[tag], max(1, earlier.lowest_step))
            (self._restarted if from_beginning else self._resumed).add(tag)
            if self._restarted:
                self._settle_hparams()

    def _catch_up(self, monitor: MonitorTags, cut: int) -> None:
        """The stock monitor may have logged the first part."""
        assert monitor.file
        earlier = self.replacement.earlier
        with contextlib.suppress(OSError):  # Cutting the file fails too, and says why.
            for ending in monitor.file.endings(lambda message: None):
                first = next(monitor.file.points(ending), None)
                if first and first.step < cut:
                    earlier.lowest_step = min(earlier.lowest_step, first.step)
                    self.replacement.catch_up(monitor.file, ending, monitor.name + ending, cut)

    def _begin_training(self) -> None:
        self._is_training = True
        if self.pid != os.getpid():
            return
        earlier = self.replacement.earlier
        if not (self._resumed or self.beside_open_writer or self.neighbours.exist()):
            files = {number for number in earlier.files_of(self._restarted) if self._wrote({number})}
            if files:
                self.replacement.set_aside(files, lambda tag: tag not in self._continued, self._logged())
        for monitor in self._monitors.waiting():
            for tag in self._stored_tags(monitor):
                if tag in self._after_resume and tag not in self._taken and tag not in self.tracks:
                    self.replacement.cut(tag, self._after_resume[tag])
        if self._wrote(earlier.files_of(self._resumed)):
            self._settle_hparams()

    def _settle_hparams(self) -> None:
        adopt, self._adopt_hparams = self._adopt_hparams, None
        if adopt:
            adopt()

    def _wrote(self, numbers: set[int]) -> bool:
        """Whether this script wrote one of these earlier files, as far as can be told."""
        files = self.replacement.earlier.index.files
        return not numbers or any(files[number].script in (None, script_name()) for number in numbers)

    def _logged(self) -> set[str]:
        return {*self.tracks, *self._taken}
