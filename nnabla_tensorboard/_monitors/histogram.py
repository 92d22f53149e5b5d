"""MonitorHistogram."""

from __future__ import annotations

from typing import Any

from nnabla.logger import logger

from .scheduled import ScheduledMonitor


class MonitorHistogram(ScheduledMonitor):
    """Logs the distribution of an array's values, at index 0 and at the end of each `interval`."""

    def __init__(self, name: str, monitor: Any, interval: int = 100, verbose: bool = True) -> None:
        super().__init__(name, monitor, interval)
        self.verbose = verbose
        self._output.claim(name, "histogram")

    def add(self, index: int, var: Any) -> None:
        """`var` is a Variable, NdArray, ndarray or list of any shape. It is read only when due."""
        if self._reach(index):
            self._directory.writer.add_histogram(self.name, var, index)
            if self.verbose:
                logger.info(f"iter={index} {{{self.name}}} is written to {self._directory.path}.")
