"""Locks that survive a fork, and work that must run before the process ends."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import weakref
from typing import Callable, TypeVar

Hook = TypeVar("Hook", bound=Callable[[], None])

_exit_hooks: list[Callable[[], None]] = []


def fork_safe_lock() -> threading.RLock:
    """A lock that no child inherits in the hands of a thread it does not have.

    It is reentrant because a signal handler may log while its thread is logging.
    """
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def after_fork(hook: Hook) -> Hook:
    """Run `hook` in every forked child."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=hook)
    return hook


def at_exit(hook: Hook) -> Hook:
    """Run `hook` at exit, before those of the layers below. It may run more than once."""
    _exit_hooks.append(hook)
    return hook


# This registers weakref's own exit hook first, so that it runs after ours: it closes the connections to object stores.
weakref.finalize(sys, int)


@atexit.register
def _run_exit_hooks() -> None:
    for hook in reversed(_exit_hooks):
        hook()


@after_fork
def _cover_multiprocessing_workers() -> None:
    # Its forked workers leave through os._exit, which skips atexit but comes after their finalizers.
    util = sys.modules.get("multiprocessing.util")
    if util is not None:
        util.register_after_fork(_run_exit_hooks, lambda hooks: util.Finalize(None, hooks, exitpriority=0))


_cover_multiprocessing_workers()
