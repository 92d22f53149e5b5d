"""`run`: a script as `python` would run it, with our monitors in place of NNabla's."""

from __future__ import annotations

import builtins
import os
import sys
import types
from importlib.machinery import SourceFileLoader

import nnabla

from .. import monitor
from .watch import Watch


def run_script(argv: list[str], watch_interval: int | None) -> None:
    sys.modules["nnabla.monitor"] = nnabla.monitor = monitor
    path = os.path.abspath(argv[0])
    loader = SourceFileLoader("__main__", path)
    # Not runpy, which takes its module away again while the script's threads and exit hooks still need it.
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(script).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins)
    sys.argv = argv
    if not sys.flags.isolated:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    if watch_interval:
        Watch(watch_interval).start()
    try:
        exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(script))
    except BaseException as error:
        _hide_our_frames(error)
        raise  # The interpreter knows how to exit for each kind, Ctrl-C included.


def _hide_our_frames(error: BaseException) -> None:
    hook, trace = sys.excepthook, error.__traceback__ and error.__traceback__.tb_next
    sys.excepthook = lambda kind, value, _: hook(kind, value.with_traceback(trace), trace)
