"""`run`: a script as `python` would run it, with our monitors in place of NNabla's."""

from __future__ import annotations

import argparse
import builtins
import os
import sys
import types
from importlib.machinery import SourceFileLoader
from typing import Any

from .console import PROGRAM, fail


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "run",
        allow_abbrev=False,
        help="run a training script, with its monitors logging to TensorBoard too",
        description="Run a script as `python` would, with nnabla_tensorboard in place of nnabla.monitor.",
        epilog=f"example: {PROGRAM} run --watch 100 train.py --epochs 3",
    )
    parser.add_argument(
        "--watch",
        type=_positive,
        metavar="N",
        help="also log the training graph, and histograms of parameters and gradients every N solver updates",
    )
    parser.add_argument("script", nargs=argparse.PARSER, metavar="SCRIPT", help="the script, then its own arguments")
    return parser


def main(options: argparse.Namespace) -> None:
    script = options.script[options.script[0] == "--" :]
    if not os.path.isfile(script[0]):
        fail(f"{script[0]}: no such script", 2)
    run_script(script, options.watch)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"got {text!r}; expected a number of steps, 1 or more")
    return int(text)


def run_script(argv: list[str], watch_interval: int | None) -> None:
    import nnabla

    from .. import monitor
    from .._watch.watch import watch
    from . import script_records

    sys.modules["nnabla.monitor"] = nnabla.monitor = monitor
    path = os.path.abspath(argv[0])
    loader = SourceFileLoader("__main__", path)
    # Not runpy, which takes its module away again while the script's threads and exit hooks still need it.
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(script).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins)
    sys.argv = argv
    if not sys.flags.isolated:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    script_records.install()
    if watch_interval:
        watch(interval=watch_interval)
    try:
        exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(script))
    except BaseException as error:
        _hide_our_frames(error)
        raise  # The interpreter knows how to exit for each kind, Ctrl-C included.


def _hide_our_frames(error: BaseException) -> None:
    hook, trace = sys.excepthook, error.__traceback__ and error.__traceback__.tb_next
    sys.excepthook = lambda kind, value, _: hook(kind, value.with_traceback(trace), trace)
