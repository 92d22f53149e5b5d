"""The command line's arguments, and its errors."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from pathlib import Path
from typing import NoReturn

from .. import __version__
from .._graph.nnp import read_file
from .._graph.sources import saved_graph_def
from .._writer.summary_writer import SummaryWriter
from . import convert_logs, run_script

PROGRAM = "nnabla-tensorboard"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def main() -> None:
    options = _parser().parse_args()
    if options.command == "run":
        script = options.script[options.script[0] == "--" :]
        if not os.path.isfile(script[0]):
            _fail(f"{script[0]}: no such script", 2)
        run_script.run_script(script, options.watch)  # Its errors are its own, and stay out of the handlers below.
        return
    try:
        if options.command == "convert":
            _convert(options.directory)
        else:
            _graph(options.model, options.network, options.logdir)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
    except ValueError as error:
        _fail(str(error))
    except KeyboardInterrupt:
        _fail("interrupted", 130)


def _convert(directory: str) -> None:
    faults = convert_logs.convert_tree(directory)
    _say_how_to_open(directory)
    if faults:
        _fail(f"{faults:,} bad lines or files were left out; the rest is converted")


def _graph(model: str, network: str | None, logdir: str | None) -> None:
    networks = read_file(model)
    # All are converted first, so that a bad one leaves nothing half written.
    graphs = {name: saved_graph_def(model, networks, name) for name in (networks if network is None else [network])}
    with SummaryWriter(logdir or os.path.join("runs", Path(model).stem)) as writer:
        for number, (name, graph_def) in enumerate(graphs.items()):
            if number == 0:
                writer._add_graph_def(graph_def, None)
            if len(graphs) > 1:
                writer._add_graph_def(graph_def, name)
            print(f"{name}: {len(graph_def.node):,} nodes")
        writer.flush()
    _say_how_to_open(writer.logdir)


def _say_how_to_open(logdir: str) -> None:
    quoted = f'"{logdir}"' if os.name == "nt" else shlex.quote(logdir)
    print(f"To look: tensorboard --logdir {quoted}")


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"{PROGRAM}: error: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(status)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"got {text!r}; expected a number of steps, 1 or more")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(PROGRAM, description="TensorBoard for NNabla, with no edit to a script.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    script = commands.add_parser(
        "run",
        allow_abbrev=False,
        help="run a training script, with its monitors logging to TensorBoard too",
        description="Run a script as `python` would, with nnabla_tensorboard in place of nnabla.monitor.",
        epilog=f"example: {PROGRAM} run --watch 100 train.py --epochs 3",
    )
    script.add_argument(
        "--watch",
        type=_positive,
        metavar="N",
        help="also log the training graph, and histograms of parameters and gradients every N solver updates",
    )
    script.add_argument("script", nargs=argparse.PARSER, metavar="SCRIPT", help="the script, then its own arguments")

    old = commands.add_parser(
        "convert",
        help="give old monitor directories their TensorBoard events",
        description="Add events for the series, timers, PNG folders and monitoring_report.yml files under DIR. "
        "No existing file changes, and a second run adds only what is new.",
        epilog=f"example: {PROGRAM} convert tmp.monitor",
    )
    old.add_argument("directory", metavar="DIR", help="a monitor directory, or one that holds many")

    model = commands.add_parser(
        "graph",
        help="draw a saved model",
        description="Write the graphs of a saved model. Its weights are not read.",
        epilog=f"example: {PROGRAM} graph model.nnp --network Validation",
    )
    model.add_argument("model", metavar="MODEL.nnp", help="a .nnp or .nntxt file")
    model.add_argument("--network", metavar="NAME", help="this network only (default: all, each under its own tag)")
    model.add_argument("--logdir", metavar="DIR", help="where to write (default: runs/MODEL)")
    return parser
