"""`run --watch`: finds a script's network and its steps through NNabla's hooks.

A step is a solver's first touch after a pass. The gradients are then complete, and no weight has moved.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections import deque
from types import FrameType
from typing import Any, Iterator

import nnabla as nn

from .._graph import graph_def
from .._graph.model import PARAMETER
from .._graph.sources import live_nodes
from .._monitors.directory import MonitorDirectory
from .._monitors.monitor import Monitor
from .._nnabla.passes import HOOK_CODE, Observer, observing
from .._support.notices import logger
from .._support.process import at_exit
from .._watchers.parameters import MonitorParameters
from .._writer.base import default_logdir

_KEY = "nnabla_tensorboard watch"
_SEARCH_STEPS = 8  # A GAN's second network shows up a few updates in.


class Watch(Observer):
    def __init__(self, interval: int) -> None:
        self._interval = interval
        self._step = 0
        self._pid = os.getpid()
        self._last_function: deque[Any] = deque(maxlen=1)
        self._search = contextlib.ExitStack()
        self._searched_step = -1
        self._parameters: dict[str, nn.Variable] = {}
        self._monitor: MonitorParameters | None = None
        self._failed = False

    def start(self) -> None:
        self._search.enter_context(observing(self))
        nn.set_function_post_hook(_KEY, self._last_function.append)
        nn.set_solver_pre_hook(_KEY, self._on_solver)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _interrupt_outside_hooks)
        at_exit(self._say_if_idle)

    def before(self, function: Any, backward: bool) -> None:
        if backward and self._searched_step < self._step:
            self._searched_step = self._step
            with self._never_failing():
                self._find_network(function.outputs[0])

    def _find_network(self, loss: nn.Variable) -> None:
        with nn.parameter_scope("", nn.parameter.root_scope):
            nodes = live_nodes(loss, None)
        for node in nodes:
            if node.op == PARAMETER and all(node.source != known for known in self._parameters.values()):
                self._parameters[node.name if node.label in self._parameters else node.label] = node.source
        if self._monitor is None:
            monitor = MonitorDirectory.first or MonitorDirectory.of(Monitor(default_logdir("")))
            monitor.output.write_graph(graph_def.encode(nodes))
            self._monitor = MonitorParameters("parameters", monitor, self._interval, parameters=self._parameters)
            print(f"--watch is logging to {monitor.path}", file=sys.stderr)

    def _on_solver(self) -> None:
        if self._last_function and self._monitor and not self._failed:
            self._last_function.clear()
            with self._never_failing():
                self._monitor.add(self._step)
            self._step += 1
            if self._step == _SEARCH_STEPS:
                self._search.close()

    @contextlib.contextmanager
    def _never_failing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._failed, self._searched_step = True, sys.maxsize
            logger.warning(f"--watch has stopped, and training goes on: {error}")

    def _say_if_idle(self) -> None:
        if not (self._step or self._failed) and os.getpid() == self._pid:
            self._failed = True
            logger.warning("--watch saw no backward pass followed by a solver's update, and logged no histograms.")


def _interrupt_outside_hooks(number: int, frame: FrameType | None) -> None:
    """Raised in a hook, KeyboardInterrupt would reach the script as SystemError, so it waits for the call's end."""
    caller = None
    while frame is not None:
        if frame.f_code in (*HOOK_CODE, Watch._on_solver.__code__):
            caller = frame.f_back
        frame = frame.f_back
    if caller is None:
        raise KeyboardInterrupt
    caller.f_trace, caller.f_trace_opcodes = _interrupt, True
    sys.settrace(lambda *_: None)  # A frame's own trace function runs only while there is a global one.


def _interrupt(*_: Any) -> None:
    raise KeyboardInterrupt
