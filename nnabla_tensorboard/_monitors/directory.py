"""Where a Monitor's family writes: this rank's directory, and its events."""

from __future__ import annotations

import os
from typing import Any, ClassVar

from .._support.paths import inside
from .._writer.listeners import listeners_of
from .._writer.summary_writer import SummaryWriter

_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK")


def file_stem(directory: str | os.PathLike[str], name: str) -> str:
    """The stock monitors' file name for `name`, kept inside the directory."""
    return inside(directory, name.replace(" ", "-"))


class MonitorDirectory:
    first: ClassVar[MonitorDirectory | None] = None  # The process's first, which `run --watch` joins.

    def __init__(
        self,
        save_path: str | os.PathLike[str],
        purge_step: int | None = None,
        rank: int | None = None,
        files: bool = True,
    ) -> None:
        self.rank = _rank(rank)
        self.files = files
        self.path = inside(save_path, f"rank{self.rank}") if self.rank else save_path
        os.makedirs(save_path, exist_ok=True)
        self.writer: SummaryWriter = _LazyWriter(self.path, purge_step=purge_step)
        self.output = self.writer._output
        MonitorDirectory.first = MonitorDirectory.first or self
        for listener in listeners_of(self.output.directory):
            listener.on_open(self)

    @classmethod
    def of(cls, monitor: Any) -> MonitorDirectory:
        """For our Monitor, a stock one, or anything else with a `save_path`."""
        log = getattr(monitor, "_directory", monitor)
        if isinstance(log, MonitorDirectory):
            return log
        if not hasattr(monitor, "save_path"):
            raise TypeError(f"Got monitor={monitor!r}; expected a Monitor, as in Monitor('tmp.monitor')")
        return cls(monitor.save_path)

    def file(self, name: str, suffix: str = "") -> str:
        return file_stem(self.path, name + suffix)

    def make_directory(self, path: str | os.PathLike[str]) -> None:
        try:
            os.makedirs(path, exist_ok=True)
        except OSError as error:
            self.output.notices.write_failed(os.fspath(path), error)


class _LazyWriter(SummaryWriter):
    def _make_directory(self) -> None:
        """A rank that logs nothing leaves no directory."""


def _rank(given: int | None) -> int:
    found = next((os.environ[name] for name in _RANK_VARIABLES if os.environ.get(name)), 0)
    rank = found if given is None else given
    if not str(rank).isdecimal():
        raise ValueError(f"Got rank {rank!r}; expected an integer, 0 or more")
    return int(rank)
