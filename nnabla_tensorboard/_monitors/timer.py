"""MonitorTimeElapsed. The stock `add` reads the clock and prints; we write the text and the events."""

from __future__ import annotations

from typing import Any

from nnabla import monitor as stock

from .._support.process import fork_safe_lock
from .._writer.base import to_step
from .._writer.listeners import listeners_of, subscriptions
from .directory import MonitorDirectory
from .text_file import TIMER, TextFile, add_without_file

_lock = fork_safe_lock()


def timer_tags(name: str) -> tuple[str, str]:
    return name, f"{name}/total seconds"


def timer_scalars(name: str, seconds: float, iterations: float, total: float) -> dict[str, float]:
    return dict(zip(timer_tags(name), (seconds / max(iterations, 1), total)))


class MonitorTimeElapsed(stock.MonitorTimeElapsed):
    """Logs the time that each `interval` took.

    TensorBoard shows seconds per iteration as `<name>`, and the time so far as `<name>/total seconds`.
    """

    _directory: MonitorDirectory | None = None
    _text: TextFile | None = None
    interval: int
    sp: str | None
    _begun = False
    _resumed_at: int | None = None

    def __init__(self, name: str, monitor: Any = None, interval: int = 100, verbose: bool = True) -> None:
        super().__init__(name, None, interval, verbose)
        if monitor is not None:
            self._directory = MonitorDirectory.of(monitor)
            if self._directory.files:
                self._text = TextFile(self._directory, name, TIMER)
                self.sp = self._text.path

    def add(self, index: int) -> None:
        """Call it once per iteration, or at least once per interval."""
        with _lock:
            first, self._begun = not self._begun, True
            if first and self._directory:
                self._take_over(self._directory, index)
            if index - self.flush_at >= self.interval:
                self._add_last_of_interval(index)
        if subscriptions:
            for listener in listeners_of(self._directory.output.directory if self._directory else None):
                listener.on_add(self.name, to_step(self.name, index), None)

    def _take_over(self, log: MonitorDirectory, index: int) -> None:
        began = self._text.trim(index) if self._text else None
        if began is None and log.output._run.earlier_steps():
            began = self.interval - 1
        # A first index above 1 may also be a fresh run that calls `add` now and then, as the last one did.
        if began is not None and index > 1 and index != began:
            self._resumed_at = index
        log.output.own(log.output.shared_tag(self.name, "timer"), "(/total seconds)?").reach(to_step(self.name, index))

    def _add_last_of_interval(self, index: int) -> None:
        interval = self.interval
        if self._resumed_at is not None:  # Keep the stock schedule, but count from the resume.
            self.flush_at, self.interval, self._resumed_at = self._resumed_at - 1, 0, None
        iterations, lap = index - self.flush_at, self.lap
        try:
            add_without_file(self, super().add, index)
        finally:
            self.interval = interval
        seconds, total = self.lap - lap, self.lap - self.start
        if self._text:
            self._text.append(f"{index} {seconds} {iterations} {total}\n")
        if self._directory:
            name, step = self._directory.output.shared_tag(self.name, "timer"), to_step(self.name, index)
            for tag, value in timer_scalars(name, seconds, iterations, total).items():
                self._directory.output.write_scalar(tag, value, step, detail=tag != name)
