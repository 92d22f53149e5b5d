"""Where a writer's or a monitor's encoded summaries go. It is the only way into a run."""

from __future__ import annotations

import itertools
import math
import os
import shutil
import weakref
from typing import TYPE_CHECKING, Mapping

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

from .._events.file import lock
from .._history.counts import Count
from .._history.history import History
from .._history.index import Index
from .._history.monitor_file import MonitorFile
from .._history.monitors import MonitorTags
from .._history.source import Source
from .._summaries import graph, hparams
from .._support.notices import Notices
from .._support.paths import inside
from .listeners import Alert, listeners_of, subscriptions
from .run import Run

if TYPE_CHECKING:
    from tensorboard.compat.proto.graph_pb2 import GraphDef


class Owner(MonitorTags):
    """A monitor's tags. They replace an earlier run's from the monitor's first index."""

    def __init__(self, output: Output, name: str, endings: str, file: MonitorFile | None) -> None:
        super().__init__(name, endings, file)
        self._output = output
        self.resumes = False  # Whether an earlier run had reached a step before the first one.

    def reach(self, step: int) -> Count:
        """Call it with each of the monitor's indices, due or not, before logging."""
        if self.count is None:
            with lock:
                self.resumes = self._output._history.begin_monitor(self._output._source, self, step)
        assert self.count
        self.count.last = step
        return self.count


class Output:
    """One writer's way into the run of a directory. With no directory, summaries are checked and dropped."""

    def __init__(
        self,
        directory: str | os.PathLike[str] | None,
        suffix: str = "",
        purge_step: int | None = None,
        parent: Output | None = None,
    ) -> None:
        self.directory = os.path.realpath(directory) if directory else None
        self._source = Source(self.directory, purge_step)
        notices = parent.notices if parent else None
        self._run: Run = Run.at(self.directory, suffix, notices) if self.directory else Run(None, "", notices)
        with lock:
            self._history.parent = parent._history if parent else None
            self._history.expect(self._source)
        self._suffix = suffix
        self._subruns: dict[str, Output] = {}
        weakref.finalize(self, setattr, self._source, "is_open", False).atexit = False

    @property
    def _history(self) -> History:
        return self._run.history

    @property
    def notices(self) -> Notices:
        return self._run.notices

    @property
    def continues(self) -> bool:
        """Whether the directory had event files before this writer was made."""
        return bool(self._source.found)

    def subrun(self, name: str) -> Output:
        if name not in self._subruns:
            directory = self.directory and inside(self.directory, name)
            self._subruns[name] = Output(directory, self._suffix, self._source.purge_step, self)
        return self._subruns[name]

    def claim(self, tag: str, kind: str) -> None:
        """Raise if the tag holds another kind of data."""
        self._run.claims.claim(self._source, tag, kind)

    def shared_tag(self, name: str, family: str) -> str:
        """A series, a timer and a tile may share a name, which tags cannot. The first to ask keeps it."""
        return self._run.claims.shared_tag(self._source, name, family)

    def own(self, name: str, endings: str = "", file: MonitorFile | None = None) -> Owner:
        """For a monitor whose tags are `name` followed by a match of the regex `endings`. Keep what it returns."""
        owner = Owner(self, name, endings, file)
        with lock:
            self._history.monitors.add(owner)
        return owner

    def write(self, kind: str, tag: str, summary: Summary, step: int | None, wall_time: float | None = None) -> int:
        """Returns the step, which is the tag's next if `step` is None."""
        return self._run.write(self._source, kind, tag, summary, step, wall_time)

    def write_scalar(
        self, tag: str, value: float, step: int | None, wall_time: float | None = None, detail: bool = False
    ) -> int:
        """As `write`, and the listeners hear of it."""
        step = self._run.write_scalar(self._source, tag, value, step, wall_time)
        if subscriptions:
            self.announce(tag, step, value, detail)
        return step

    def write_quietly(self, tag: str, value: float, step: int | None, wall_time: float | None) -> int:
        """A scalar that the listeners hear of under another name."""
        return self._run.write_scalar(self._source, tag, value, step, wall_time)

    def write_graph(self, graph_def: GraphDef, tag: str | None = None, wall_time: float | None = None) -> None:
        """The run's default graph, or one more under `tag`."""
        if tag is None:
            self.write_event(Event(graph_def=graph_def.SerializeToString()), wall_time)
        else:
            self.write("graph", tag, graph.encode(tag, graph_def), 0, wall_time)

    def write_event(self, event: Event, wall_time: float | None = None) -> None:
        """One that belongs to no tag."""
        self._run.write_event(self._source, event, wall_time)

    def write_hparams(
        self, values: Mapping[str, bool | float | str], metrics: Mapping[str, float], step: int | None,
        wall_time: float | None,
    ) -> None:  # fmt: skip
        """They go to a sub-run if this run has other hparams, so that each result stays beside its own settings."""
        summary = hparams.encode(values)
        content = summary.value[0].metadata.plugin_data.content
        provisional: list[str] = []

        def adopt() -> None:
            if self._history.admits_hparams(self._source, content):
                self.write("hparams", hparams.TAG, summary, 0, wall_time)
                for name in provisional:
                    self._subruns.pop(name).close()
                    shutil.rmtree(inside(self.directory or "", name), ignore_errors=True)

        with lock:
            output = self
            if not self._history.admits_hparams(self._source, content, adopt):
                names = (f"hparams-{number}" for number in itertools.count(2))
                name = next(name for name in names if not self.subrun(name)._history.has_other_hparams(content))
                output = self.subrun(name)
                if metrics or self._history.hparams is not None:
                    self.notices.warn_once(
                        "hparams",
                        f"{self.directory or 'This writer'} already has other hparams, so further sets go to the runs "
                        "hparams-2, hparams-3 and so on. Pass name= to choose the run.",
                    )
                elif not os.path.exists(output.directory or ""):
                    provisional.append(name)
                output._history.admits_hparams(output._source, content)
            output.write("hparams", hparams.TAG, summary, 0, wall_time)
        for tag, value in metrics.items():
            output.write_scalar(tag, value, step, wall_time)

    def stored(self) -> Index:
        """What the directory held before this attempt, less what the attempt has replaced."""
        with lock:
            self._history.admit(self._source)
            return self._history.attempt.replacement.earlier.index

    def catch_up(self, file: MonitorFile, ending: str, tag: str) -> int:
        """Log the points of a monitor's file that the stored events lack, and return how many that is."""
        with lock:
            self._history.admit(self._source)
            return self._history.attempt.replacement.catch_up(file, ending, tag, math.inf)

    def set_aside(self, path: str) -> str:
        """A free path in the `replaced` folder, for a file or folder that is about to be overwritten."""
        with lock:
            return self._history.attempt.replacement.folder.path_for(path)

    def announce(self, tag: str, step: int, value: float, detail: bool = False) -> None:
        for listener in listeners_of(self.directory):
            listener.on_scalar(tag, step, value, detail)

    def alert(self, alert: Alert) -> None:
        for listener in listeners_of(self.directory):
            listener.on_alert(alert)

    def flush(self) -> None:
        """Raise OSError if the disk has refused events and still does."""
        self._run.flush()
        for subrun in self._subruns.values():
            subrun.flush()

    def close(self) -> int:
        """Returns how many events were lost. The output can still be written to."""
        return self._run.close(self._source) + sum(subrun.close() for subrun in self._subruns.values())
