"""`convert --follow`: converts a tree once, and then appends what its files gain."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

from .._events.file import WRITER
from .._events.records import event_files
from .._history.catch_up import CONVERTED
from .._history.index import Point
from .._history.monitor_file import MonitorFile
from .._history.picture_files import PictureFiles
from .._history.text_files import ReportFile, SeriesFile, TimerFile
from .._writer.output import Output
from .convert_messages import Messages
from .converter import Converter, Source
from .growing_files import GrowingPictures, GrowingReport, GrowingSeries, GrowingTimer

LOOK_SECONDS = 1.0
_SHARE_OF_TIME = 0.1  # At most, for looking through a large tree.
_GROWING = {
    SeriesFile: GrowingSeries,
    TimerFile: GrowingTimer,
    ReportFile: GrowingReport,
    PictureFiles: GrowingPictures,
}


def follow_tree(top: str) -> int:
    """Until Ctrl-C. Returns the number of bad lines and files."""
    tree = FollowedTree(top)
    tree.look()
    print(f"Following {top}. Ctrl-C ends it.", flush=True)
    seconds = 0.0
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            time.sleep(max(LOOK_SECONDS, seconds / _SHARE_OF_TIME))
            start = time.monotonic()
            tree.look()
            seconds = min(time.monotonic() - start, LOOK_SECONDS)
    tree.look(settle=0)
    return tree.close()


class FollowedTree:
    def __init__(self, top: str) -> None:
        self._top = top
        self._messages = Messages()
        self._self_logging: set[str] = set()
        self._follower = _Follower(top, self._messages, self._self_logging)

    def look(self, settle: float = LOOK_SECONDS) -> None:
        """When a file has been written anew, as by a second training, all is compared with the events again."""
        if not self._follower.look(settle):
            self._follower.close()
            self._follower = _Follower(self._top, self._messages, self._self_logging)
            self._follower.look(settle)
        self._messages.only_news = True

    def close(self) -> int:
        self._follower.close()
        return self._messages.faults


class _Follower(Converter):
    """It lasts for as long as the files only grow."""

    def __init__(self, top: str, messages: Messages, self_logging: set[str]) -> None:
        super().__init__(top, messages)
        self._files: dict[tuple[Any, ...], MonitorFile] = {}
        self._names: dict[MonitorFile, str] = {}  # Of the files that have been converted once.
        self._last_steps: dict[tuple[Output, str], int] = {}
        self._event_sizes: dict[str, dict[str, int]] = {}
        self._self_logging = self_logging

    def look(self, settle: float) -> bool:
        """Returns False if something other than growth has happened."""
        is_first = not self._names
        for source in self.sources():
            file: Any = source.file
            with self.guarded(source):
                if not file.advance(settle):
                    return False
                if self._logs_for_itself(source.run):
                    continue
                if file not in self._names:
                    self._names[file] = source.name
                    self.convert(source)
                    self._take_steps(source, append=False)
                elif self._names[file] != source.name or not self._take_steps(source, append=True):
                    return False
        if is_first:
            self.tell_of_other_files()
        return True

    def open(self, kind: Any, *arguments: Any) -> Any:
        if (key := (kind, arguments[0], kind is PictureFiles and arguments[1])) not in self._files:
            self._files[key] = _GROWING.get(kind, kind)(*arguments)
        return self._files[key]

    def _take_steps(self, source: Source, append: bool) -> bool:
        """Note each tag's last step, and perhaps log the points. Returns False if a step goes back."""
        count = 0
        for ending in source.file.endings(self.messages.complain):
            output, tag = key = self.target(source, ending)
            if key not in self._last_steps:
                stored = output.stored().tags.get(tag)
                self._last_steps[key] = max(stored.steps, default=-(2**63)) if stored else -(2**63)
            for point in source.file.points(ending):
                if point.step > self._last_steps[key]:
                    self._last_steps[key] = point.step
                    if append:
                        _append(output, tag, point)
                        count += 1
                elif append:
                    return False
            output.flush()
        if append:
            self.report(source, count)
        return True

    def _logs_for_itself(self, run: str) -> bool:
        """A training that uses our monitors writes its own events, and the same points must not be logged twice."""
        sizes = {path: os.path.getsize(path) for path in event_files(run) if not path.endswith(CONVERTED)}
        grown = sizes.items() - self._event_sizes.get(run, sizes).items()
        self._event_sizes[run] = sizes
        if any(_is_ours(path) for path, _ in grown):
            self._self_logging.add(run)
            self.messages.say_once(f"{run} logs its own events, and is left alone.")
        return run in self._self_logging


def _append(output: Output, tag: str, point: Point) -> None:
    """A later step of the same training replaces nothing, so history need not hear of it."""
    value = Summary.Value(simple_value=point.value) if isinstance(point.value, float) else point.value
    value.tag = tag
    output.write_event(Event(step=point.step, summary=Summary(value=[value])), point.wall_time)


def _is_ours(event_file: str) -> bool:
    with open(event_file, "rb") as file:
        return WRITER.encode() in file.read(200)  # The first record names the writer.
