"""Tells the reports how the process ends, and gives their last messages a few seconds."""

from __future__ import annotations

import sys
import threading
import time
from functools import lru_cache
from typing import Any, Callable, NamedTuple

from .._support.process import Exit, after_fork, at_exit
from .webhook import Webhook

WAIT_SECONDS = 4.0


class ExitReport(NamedTuple):
    webhook: Webhook
    on_survived_error: Callable[[BaseException], None]  # An uncaught exception after which the process goes on.
    on_end: Callable[[BaseException | None], None]  # It may be called more than once.


_reports: list[ExitReport] = []
after_fork(_reports.clear)


def register(report: ExitReport) -> None:
    _install_hooks()
    _reports.append(report)


def unregister(report: ExitReport) -> None:
    """It waits for the report's last messages too."""
    # A `with` block or a `finally` closes its report before anyone knows whether the exception is caught.
    if report in _reports and sys.exc_info()[1] is None:
        _reports.remove(report)
    report.webhook.wait(time.monotonic() + WAIT_SECONDS)


def _is_interactive() -> bool:
    return hasattr(sys, "ps1")


@lru_cache(maxsize=None)
def _install_hooks() -> None:
    """Once per process. The hooks that were there still run."""
    main_hook, thread_hook = sys.excepthook, threading.excepthook

    # Exit would be too late to hear of it: that waits for the data loader's threads, perhaps for ever.
    def in_main(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        for report in tuple(_reports):
            (report.on_survived_error if _is_interactive() else report.on_end)(error)
        main_hook(kind, error, trace)

    def in_thread(details: Any) -> None:
        for report in () if isinstance(details.exc_value, SystemExit) else tuple(_reports):
            report.on_survived_error(details.exc_value)
        thread_hook(details)

    sys.excepthook, threading.excepthook = in_main, in_thread


@at_exit(Exit.SLACK)
def _end_all() -> None:
    # A multiprocessing worker calls no excepthook, and a script may have replaced ours.
    error = sys.exc_info()[1] or (None if _is_interactive() else getattr(sys, "last_value", None))
    for report in _reports:
        report.on_end(None if isinstance(error, SystemExit) else error)
    deadline = time.monotonic() + WAIT_SECONDS
    while _reports:
        _reports.pop().webhook.wait(deadline)
