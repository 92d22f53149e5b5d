"""MonitorSeries. The stock `add` keeps the schedule and prints; we write the text and the events."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from nnabla import monitor as stock

from .._nnabla.arrays import read
from .._support.notices import Notices
from .._support.process import after_fork, at_exit, fork_safe_lock
from .._writer.base import to_step
from .._writer.listeners import listeners_of, subscriptions
from .directory import MonitorDirectory
from .text_file import SERIES, TextFile, add_without_file

_lock = fork_safe_lock()
# Strong references: a series is often gone by the time the process exits.
_unfinished: dict[tuple[str | None, str], MonitorSeries] = {}
_notices = Notices()  # For a series with no Monitor.


class MonitorSeries(stock.MonitorSeries):
    """Logs the mean of the values added over each `interval`.

    It goes to the console if `verbose`, and with a `monitor`, to `<name>.series.txt` and TensorBoard.
    """

    buf: list[Any]
    sp: str | None
    _directory: MonitorDirectory | None = None
    _text: TextFile | None = None
    _last_step: int | None = None

    def __init__(self, name: str, monitor: Any = None, interval: int = 1, verbose: bool = True) -> None:
        super().__init__(name, None, interval, verbose)
        if monitor is not None:
            self._directory = MonitorDirectory.of(monitor)
            self._directory.output.claim(self._directory.output.shared_tag(name, "series"), "scalar")
            if self._directory.files:
                self._text = TextFile(self._directory, name, SERIES)
                self.sp = self._text.path

    def add(self, index: int, value: Any) -> None:
        """`value` is a number, or a Variable, NdArray, ndarray or list, whose mean counts."""
        log, name = self._directory, self.name
        step = index if type(index) is int else to_step(name, index)
        if type(value) is not float:
            # A copy, because `loss.d` is a view that the next forward pass overwrites.
            value = read(name, value).copy()[()]
            if not value.size:
                notices = log.output.notices if log else _notices
                notices.warn_once((name, "empty"), f"{name!r}: an empty value is skipped.")
                return
        with _lock:
            first = self._last_step is None
            if first and log:
                self._take_over(log, index)
            self._last_step = step
            value = self._fit(value)
            if index - self.flush_at >= self.interval:
                self._add_last_of_interval(index, step, value)
            else:
                super().add(index, value)
                if log:
                    _unfinished[log.output.directory, name] = self
                    # The alarm must not wait for the end of the interval.
                    if subscriptions and not math.isfinite(mean := np.mean(value)):
                        log.output.announce(log.output.shared_tag(name, "series"), step, float(mean))
        if subscriptions:
            for listener in listeners_of(log.output.directory if log else None):
                listener.on_add(log.output.shared_tag(name, "series") if log else name, step, float(np.mean(value)))

    def _take_over(self, log: MonitorDirectory, index: int) -> None:
        if (log.output.directory, self.name) in _unfinished:
            _unfinished[log.output.directory, self.name]._finish_interval()
        if self._text:
            self._text.trim(index)
        log.output.own(log.output.shared_tag(self.name, "series")).reach(to_step(self.name, index))

    def _fit(self, value: Any) -> Any:
        """NumPy cannot average arrays of different shapes, such as an epoch's last, shorter batch."""
        if self.buf and getattr(value, "shape", ()) != getattr(self.buf[0], "shape", ()):
            self.buf = [np.mean(earlier) for earlier in self.buf]
            return np.mean(value)
        return value

    def _add_last_of_interval(self, index: int, step: int, value: Any) -> None:
        if not self.buf and isinstance(value, np.ndarray):
            value = value.mean()
        mean = float(np.mean([*self.buf, value]) if self.buf else value)
        add_without_file(self, super().add, index, value)
        if self._text:
            self._text.append(f"{index} {mean:g}\n")
        if self._directory:
            _unfinished.pop((self._directory.output.directory, self.name), None)
            self._directory.writer.add_scalar(self._directory.output.shared_tag(self.name, "series"), mean, step)

    def _finish_interval(self) -> None:
        if self._directory and _unfinished.pop((self._directory.output.directory, self.name), None) and self.buf:
            self._directory.writer.add_scalar(
                self._directory.output.shared_tag(self.name, "series"), float(np.mean(self.buf)), self._last_step
            )


MonitorScalar = MonitorSeries


@at_exit
def finish_intervals(log: MonitorDirectory | None = None) -> None:
    """Give TensorBoard the mean of each unfinished interval. The text files stay as stock leaves them."""
    with _lock:
        for series in list(_unfinished.values()):
            if log is None or series._directory is log:
                series._finish_interval()


after_fork(_unfinished.clear)
