"""Watches the user's own passes through NNabla's global function hooks.

The hooks fire alike in forward and backward passes and do not say which, so this module works it out.
"""

from __future__ import annotations

import contextlib
import sys
from types import FrameType
from typing import Any, Iterator

import nnabla as nn

from .arrays import has_gradient

_KEY = "nnabla_tensorboard"


class Observer:
    """Sees each function just before and just after it runs, while its buffers are whole."""

    innermost = False  # A clock must not count the other observers.
    error: BaseException | None = None

    def before(self, function: Any, backward: bool) -> None: ...

    def after(self, function: Any, backward: bool) -> None: ...


class _Dispatcher:
    def __init__(self) -> None:
        self.observers: list[Observer] = []
        self._forget()

    def add(self, observer: Observer) -> None:
        if not self.observers:
            nn.set_function_pre_hook(_KEY, self._before)
            nn.set_function_post_hook(_KEY, self._after)
        self.observers = sorted([*self.observers, observer], key=lambda each: each.innermost)

    def remove(self, observer: Observer) -> None:
        self.observers = [each for each in self.observers if each is not observer]
        if not self.observers:
            nn.unset_function_pre_hook(_KEY)
            nn.unset_function_post_hook(_KEY)
            self._forget()

    def _forget(self) -> None:
        self._call: tuple[FrameType | None, int] = (None, 0)
        self._ran: set[Any] = set()
        self._backward = False

    def _before(self, function: Any) -> None:
        caller = sys._getframe(1)  # The line that called forward() or backward(): Cython makes no frames.
        call = caller, caller.f_lasti
        if call != self._call or function in self._ran:
            if self._is_nested(caller):
                return
            # A forward pass begins at the inputs, and a backward pass at the other end.
            inner = any(variable.parent is not None for variable in function.inputs)
            self._backward = inner or (function in self._ran and not self._backward and _has_seed(function))
            self._call, self._ran = call, set()
        self._ran.add(function)
        for observer in self.observers:
            self._tell(observer, observer.before, function)

    def _after(self, function: Any) -> None:
        if function in self._ran:
            for observer in reversed(self.observers):
                self._tell(observer, observer.after, function)

    def _is_nested(self, caller: FrameType) -> bool:
        """Whether this is a pass that a PythonFunction runs inside the one that we are following."""
        frame = caller.f_back
        while frame is not None and (frame, frame.f_lasti) != self._call:
            frame = frame.f_back
        return frame is not None

    def _tell(self, observer: Observer, method: Any, function: Any) -> None:
        if observer.error is None:
            try:
                method(function, self._backward)
            except BaseException as error:  # Out of a hook, it would arrive as SystemError, Ctrl-C too.
                observer.error = error


def _has_seed(function: Any) -> bool:
    return any(has_gradient(variable) for variable in function.outputs)


_dispatcher = _Dispatcher()
HOOK_CODE = (_Dispatcher._before.__code__, _Dispatcher._after.__code__)


@contextlib.contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """What the observer raises is raised when the block ends."""
    try:
        _dispatcher.add(observer)
        yield
    except SystemError as error:
        # Ctrl-C during a pass is raised on the way into the next hook, and NNabla wraps it once per later hook.
        cause: BaseException = error
        while isinstance(cause, SystemError) and cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, Exception):
            raise
        raise cause from None
    finally:
        _dispatcher.remove(observer)
    if observer.error is not None:
        raise observer.error


def why_nothing_ran(index: int, others_ran: bool) -> str:
    if others_ran:
        reason = "the passes in it ran other functions. Give the monitor the outputs of the graph that runs there"
    elif nn.get_auto_forward():
        reason = "NNabla calls no hooks under auto_forward. There, use MonitorActivations.add(index, outputs)"
    else:
        reason = (
            "no forward() ran in it. Put forward() and backward() inside the block; "
            "under auto_forward, use MonitorActivations.add(index, outputs)"
        )
    return f"the capture block at step {index} saw none of its layers, because {reason}."
