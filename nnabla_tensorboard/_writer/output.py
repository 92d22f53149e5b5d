"""Where a writer's or a monitor's encoded summaries go. It is the only way into a run."""

from __future__ import annotations

import os
import re

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.summary_pb2 import Summary

from .._summaries import graph
from .._support.notices import Notices
from .._support.paths import inside
from .listeners import Alert, listeners_of, subscriptions
from .run import Run


class Owner:
    """A monitor's tags, which begin together: they replace an earlier run's from the monitor's first index."""

    def __init__(self, run: Run, name: str, endings: str) -> None:
        self._run = run
        self._owns = re.compile(re.escape(name) + endings, re.DOTALL)
        self.begun = False

    def reach(self, step: int) -> None:
        """Call it with the monitor's first index, due or not, before logging. Later calls are harmless."""
        if not self.begun:
            self.begun = True
            self._run.retract(self._owns.fullmatch, step)


class Output:
    """One writer's way into the run of a directory. With no directory, summaries are checked and dropped."""

    def __init__(
        self,
        directory: str | os.PathLike[str] | None,
        suffix: str = "",
        purge_step: int | None = None,
        notices: Notices | None = None,
    ) -> None:
        self._run = Run(None) if directory is None else Run.at(directory, suffix, notices)
        self._suffix, self._purge_step = suffix, purge_step
        self._subruns: dict[str, Output] = {}
        self.directory = self._run.directory  # Absolute.
        self.notices = self._run.notices
        if purge_step is not None:
            self._run.purge_from(purge_step)

    def subrun(self, name: str) -> Output:
        if name not in self._subruns:
            directory = self.directory and inside(self.directory, name)
            self._subruns[name] = Output(directory, self._suffix, self._purge_step, self.notices)
        return self._subruns[name]

    def claim(self, tag: str, kind: str) -> None:
        """Raise if the tag holds another kind of data."""
        self._run.claim(tag, kind)

    def own(self, name: str, endings: str = "") -> Owner:
        """For a monitor whose tags are `name` followed by a match of the regex `endings`."""
        return Owner(self._run, name, endings)

    def shared_tag(self, name: str, family: str) -> str:
        """A series, a timer and a tile may share a name, which tags cannot. The first to ask keeps it."""
        return name if self._run.name_owners.setdefault(name, family) == family else f"{name} ({family})"

    def write(self, kind: str, tag: str, summary: Summary, step: int | None, wall_time: float | None = None) -> int:
        """Returns the step, which is the tag's next if `step` is None."""
        return self._run.write(kind, tag, summary, step, wall_time)

    def write_scalar(
        self, tag: str, value: float, step: int | None, wall_time: float | None = None, detail: bool = False
    ) -> int:
        """As `write`, and the listeners hear of it."""
        step = self._run.write_scalar(tag, value, step, wall_time)
        if subscriptions:
            self.announce(tag, step, value, detail)
        return step

    def write_quietly(self, tag: str, value: float, step: int | None, wall_time: float | None) -> int:
        """A scalar that the listeners hear of under another name, or not at all."""
        return self._run.write_scalar(tag, value, step, wall_time)

    def write_graph(self, graph_def: GraphDef, tag: str | None = None, wall_time: float | None = None) -> None:
        """The run's default graph, or one more under `tag`."""
        if tag is None:
            self._run.write_event(Event(graph_def=graph_def.SerializeToString()), wall_time, "graph")
        else:
            self.write("graph", tag, graph.encode(tag, graph_def), 0, wall_time)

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
        return self._run.close() + sum(subrun.close() for subrun in self._subruns.values())
