"""Monitor: the directory that the other monitors share."""

from __future__ import annotations

import math
import os
from functools import cached_property
from typing import Any, Mapping, TypeVar

from nnabla import monitor as stock

from .._nnabla.arrays import read
from .._writer.listeners import listeners_of
from .._writer.summary_writer import SummaryWriter
from .directory import MonitorDirectory
from .series import MonitorSeries, finish_intervals
from .setup import record_setup

Self = TypeVar("Self", bound="Monitor")


class Monitor(stock.Monitor):
    """A directory of text files, PNG files and TensorBoard events. It need not be closed.

    Args:
        save_path: The directory. It is made if it is missing.
        purge_step: Have TensorBoard's Python loader drop an earlier run's events from this step on.
        rank: This process's MPI rank; by default, the environment's. Others than 0 write under `rank<N>/`.
        files: False writes events only.
    """

    def __init__(
        self,
        save_path: str | os.PathLike[str],
        *,
        purge_step: int | None = None,
        rank: int | None = None,
        files: bool = True,
    ) -> None:
        self._directory = MonitorDirectory(save_path, purge_step, rank, files)
        self._reported: dict[str, MonitorSeries] = {}

    @cached_property
    def _save_path(self) -> str | os.PathLike[str]:
        # Whoever asks is about to write here, perhaps through a stock monitor, which truncates.
        self._directory.make_directory(self._directory.path)
        return self._directory.path

    @cached_property  # Which a subclass may assign to, for a writer of its own.
    def writer(self) -> SummaryWriter:
        """For whatever no monitor logs. It shares the monitors' event file."""
        return self._directory.writer

    def report(self, index: int, values: Mapping[str, Any]) -> None:
        """Log several values now, each as the MonitorSeries of its name would."""
        if not isinstance(values, Mapping):
            raise TypeError(f"Got {type(values).__name__}; expected a dict of names and values")
        # All are read first, so that a mistake in one leaves no half-written step.
        for name, value in {str(name): read(name, value) for name, value in values.items()}.items():
            if name not in self._reported:
                self._reported[name] = MonitorSeries(name, self, interval=-math.inf)  # type: ignore[arg-type]
            self._reported[name].add(index, value)

    def record_setup(self, config: Any = None) -> None:
        """Record how this run was started: command line, directory, git commit, host, versions and context.

        Args:
            config: The run's settings, which become its hparams: a mapping, an argparse.Namespace or a dataclass.
        """
        record_setup(self._directory, config)

    def flush(self) -> None:
        """Raise OSError if the disk has refused events and still does."""
        self._directory.writer.flush()

    def close(self) -> None:
        """Log each series' unfinished interval, end a SlackReport, and release the event file."""
        finish_intervals(self._directory)
        for listener in listeners_of(self._directory.output.directory):
            listener.on_close(self)
        self._directory.writer.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
