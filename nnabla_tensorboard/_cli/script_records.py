"""What `run` records with no edit to the script: its set-up, and its argparse arguments as hparams."""

from __future__ import annotations

import argparse
import contextlib
import functools
import sys
from typing import Any, Iterator, Mapping

from .._events.records import event_files
from .._monitors import setup
from .._monitors.directory import MonitorDirectory
from .._support.notices import Notices
from .._support.process import after_fork, at_exit
from .._writer.listeners import Listener, subscribe
from .._writer.run_setup import Launch

_recorders: dict[str | None, _Recorder] = {}
after_fork(_recorders.clear)
_notices = Notices()


def install() -> None:
    """Call it just before the script starts, once `sys.argv` and `__main__` are the script's."""
    setup.script_launch = _ScriptLaunch()
    subscribe(_MonitorFinder())
    at_exit(_finish)


class _ScriptLaunch(Launch):
    """Hears what argparse makes of the command line."""

    def __init__(self) -> None:
        super().__init__(*setup.describe_launch())
        self._parsed: dict[str, argparse.Namespace] = {}  # Each argument's name, and the Namespace that has it.
        parse = argparse.ArgumentParser.parse_known_args  # `parse_args` and its kin all end up here.

        @functools.wraps(parse)
        def parse_and_note(parser: argparse.ArgumentParser, args: Any = None, namespace: Any = None) -> Any:
            result = parse(parser, args, namespace)
            # A subcommand's parser, or a library's, is given other words than the command line's.
            if args is None or args == sys.argv[1:]:
                self._parsed.update(dict.fromkeys(getattr(result[0], "__dict__", ()), result[0]))
            return result

        argparse.ArgumentParser.parse_known_args = parse_and_note  # type: ignore[method-assign, assignment]

    def arguments(self) -> Mapping[str, Any]:
        """As they are now, since scripts often adjust them."""
        return {name: getattr(parsed, name) for name, parsed in self._parsed.items() if hasattr(parsed, name)}


class _MonitorFinder(Listener):
    def on_open(self, directory: MonitorDirectory) -> None:
        path = directory.output.directory
        if not directory.rank and path not in _recorders:
            _recorders[path] = _Recorder(directory)
            subscribe(_recorders[path], path)


class _Recorder(Listener):
    """Waits for a directory's first value.

    By then the script has set its context, and may have given hparams of its own, which belong in the same row.
    And a script that fails at its start leaves no new settings beside an earlier run's results.
    """

    def __init__(self, directory: MonitorDirectory) -> None:
        self._directory = directory
        self._setup = setup.setup_of(directory)
        self._was_empty = not event_files(directory.output.directory or "")
        self._begun = False

    def on_scalar(self, tag: str, step: int, value: float, detail: bool) -> None:
        self._begin()

    def on_add(self, tag: str, step: int, value: float | None) -> None:
        self._begin()

    def finish(self) -> None:
        if self._was_empty and not self._begun:
            self._begun = True
            with _never_failing("set-up"):
                self._setup.record()

    def _begin(self) -> None:
        if not self._begun:
            self._begun = True
            with _never_failing("set-up"):
                self._setup.write_arguments()
                self._setup.record()


def _finish() -> None:
    for recorder in list(_recorders.values()):
        recorder.finish()


@contextlib.contextmanager
def _never_failing(what: str) -> Iterator[None]:
    """The script has not asked for any of this, so it must not suffer from it."""
    try:
        yield
    except Exception as error:
        _notices.warn_once(what, f"The run's {what} could not be recorded, and training goes on: {error}")
