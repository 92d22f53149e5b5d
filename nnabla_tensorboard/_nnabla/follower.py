"""Follows a script's passes and solver calls, thread by thread, and tells the observers of each.

It wraps `forward`, `backward` and the solver's methods. An observer that wants to see each function gets hooks
that are passed to that one call, which other threads and NNabla's inner graphs never fire.
"""

from __future__ import annotations

import functools
import numbers
import threading
from time import perf_counter
from typing import Any, Callable, NamedTuple, Sequence

import nnabla as nn
import numpy as np
from nnabla.solver import Solver

from .._support.process import fork_safe_lock
from . import devices
from .patching import Method, wrap_function, wrap_method
from .signals import belongs_to_script, unwrapped

UPDATE, SCALE, ZERO = "update", "scale_grad", "zero_grad"
CHECKS = ("check_inf_grad", "check_nan_grad", "check_inf_or_nan_grad")
ADJUSTMENTS = ("weight_decay", "clip_grad_by_norm")
_CHANGES = (
    (Solver, "set_parameters"),
    (Solver, "remove_parameters"),
    (Solver, "clear_parameters"),
    (nn.Variable, "rewire_on"),
    (nn.Variable, "reset_shape"),
)

Hook = Callable[[Any], None]


class Pass(NamedTuple):
    """One call of `forward`, `forward_all` or `backward`."""

    roots: Sequence[nn.Variable]
    backward: bool
    clears_buffers: bool = False  # A forward pass that frees what a backward pass would need.
    dynamic: bool = False  # A backward pass whose functions ran as they were made, under auto_forward.

    @property
    def trains(self) -> bool:
        """Whether it may be part of a training step."""
        return not self.clears_buffers and any(root.need_grad for root in self.roots)


class _Seconds:
    """A thread's running totals. The first three leave the observers' own time out."""

    forward = backward = 0.0
    update = 0.0  # All of the solvers' methods.
    followed = 0.0  # Those three, and the observers.


class Observer:
    """Override what you want to hear of. What a method raises goes to `fail`, and never into the script."""

    thread = 0  # The id of the thread that it follows. `follow` sets it.
    innermost = False  # A clock must not count the other observers.
    times_passes = False  # If so, a pass on a GPU is waited for, so that `seconds_so_far` has its true time.

    def before_pass(self, run: Pass) -> bool:
        """Return True to hear of this pass's functions."""
        return False

    def before_function(self, function: Any, backward: bool) -> None: ...

    def after_function(self, function: Any, backward: bool) -> None:
        """The function's buffers are still whole."""

    def after_pass(self, run: Pass) -> None: ...

    def after_auto_forward(self, output: nn.Variable) -> None:
        """A function of a dynamic graph has been made, and has run. `output` is its first."""

    def before_solver(self, solver: Solver, method: str) -> None: ...

    def after_solver(self, solver: Solver, method: str, result: Any) -> None: ...

    def hears(self, thread: int, run: Pass | None) -> bool:
        """Whether to be told of this pass, or with None, of this solver's call."""
        return thread == self.thread

    def fail(self, error: Exception) -> None:
        raise NotImplementedError


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.busy = False  # In a followed call. The passes of a PythonFunction, and our own, are not the script's.
        self.seconds = _Seconds()
        self.entered = 0.0  # When it became busy.
        self.dynamic = False  # Whether a function has run under auto_forward since the last forward pass.
        self.context: nn.Context | None = None
        self.wants_context = True  # Of the next backward pass.
        self.loss_scale = 1.0  # That of the last backward pass.
        self.rescaled: dict[Solver, float] = {}  # What `scale_grad` has multiplied by since then.
        self.checks_gradients = False  # Whether the script has ever asked a solver about NaN and infinity.


state = _ThreadState()
changes = 0  # How often a solver has been given other parameters, or a graph has been altered. To look takes far longer.
_observers: tuple[Observer, ...] = ()
_lock = fork_safe_lock()


def follow(observer: Observer) -> None:
    """From now on, `observer` hears of the calling thread."""
    global _observers
    install()
    observer.thread = threading.get_ident()
    with _lock:
        _observers = tuple(sorted((*_observers, observer), key=lambda each: each.innermost))


def unfollow(observer: Observer) -> None:
    global _observers
    with _lock:
        _observers = tuple(each for each in _observers if each is not observer)


def unscaling_factor(solver: Solver | None = None) -> float:
    """What turns the last backward pass's gradients into those that the update gets, with no loss scale in them."""
    applied = state.rescaled.get(solver) if solver else next(iter(state.rescaled.values()), None)
    return 1 / state.loss_scale if applied is None else applied


def training_context() -> nn.Context:
    """An array does not know its context, but a function does.

    It is that of this thread's last backward pass, or with no observer, of the first since this was last called.
    """
    state.wants_context = True
    return state.context or nn.get_current_context()


def seconds_so_far() -> tuple[float, float, float, float]:
    """Running totals: in forward passes, in backward passes, in solvers, and outside those and the observers."""
    seconds, now = state.seconds, state.entered if state.busy else perf_counter()
    return seconds.forward, seconds.backward, seconds.update, now - seconds.followed


class OwnWork:
    """Time spent in this block is not the script's. It is a class, since a generator costs too much at every step."""

    def __enter__(self) -> None:
        self._nested = state.busy
        if not self._nested:
            state.busy, state.entered = True, perf_counter()

    def __exit__(self, *_: object) -> None:
        if not self._nested:
            state.busy = False
            state.seconds.followed += perf_counter() - state.entered


def guarded(observer: Any, action: Callable[..., Any], *arguments: Any) -> Any:
    """Call `action`, and hand what goes wrong in it to `observer.fail`."""
    try:
        return action(*arguments)
    except Exception as error:
        if belongs_to_script(error):
            raise
        observer.fail(error)


def install() -> None:
    """The wrappers stay for good. With no observer, they only note the loss scale."""
    state.wants_context = True
    with _lock:
        _install_once()


@functools.lru_cache(maxsize=None)
def _install_once() -> None:
    wrap_method(nn.Variable, "forward", _forward)
    wrap_method(nn.Variable, "backward", _backward)
    wrap_function(nn.forward_all, _forward_all)
    wrap_method(nn.function.Function, "_cg_call", _auto_forward)
    for method in (UPDATE, SCALE, ZERO, *CHECKS, *ADJUSTMENTS):
        wrap_method(Solver, method, functools.partial(_solver_method, method))
    for owner, method in _CHANGES:
        wrap_method(owner, method, _change)


def _forward(original: Method) -> Method:
    def forward(self, clear_buffer=False, clear_no_need_grad=False, function_pre_hook=None, function_post_hook=None):  # type: ignore[no-untyped-def]
        call = functools.partial(original, self, clear_buffer, clear_no_need_grad)
        return _run([self], False, clear_buffer, call, function_pre_hook, function_post_hook)

    return forward


def _forward_all(original: Method) -> Method:
    def forward_all(  # type: ignore[no-untyped-def]
        variables, clear_buffer=False, clear_no_need_grad=False, function_pre_hook=None, function_post_hook=None
    ):
        call = functools.partial(original, variables, clear_buffer, clear_no_need_grad)
        return _run(variables, False, clear_buffer, call, function_pre_hook, function_post_hook)

    return forward_all


def _backward(original: Method) -> Method:
    def backward(  # type: ignore[no-untyped-def]
        self, grad=1, clear_buffer=False, communicator_callbacks=None, function_pre_hook=None, function_post_hook=None
    ):
        # With no `grad`, the pass carries on from an unlinked Variable, at the same scale.
        if grad is not None and not state.busy:
            _note_backward(self, grad)
        call = functools.partial(original, self, grad, clear_buffer, communicator_callbacks)
        return _run([self], True, False, call, function_pre_hook, function_post_hook)

    return backward


def _note_backward(root: nn.Variable, grad: Any) -> None:
    """To ask NNabla for a function's context takes longer than the rest of an unobserved step's wrappers together."""
    is_unscaled = type(grad) is int and grad == 1 == state.loss_scale and not state.rescaled
    if (state.wants_context or not is_unscaled) and (last := root.parent) is not None:
        state.context, state.wants_context = last.context, bool(_observers)
        state.loss_scale, state.rescaled = _loss_scale(last, grad), {}


def _loss_scale(last_function: Any, grad: Any) -> float:
    """A seed of 1 or less is part of the loss: it averages accumulated batches, or turns the sign."""
    if isinstance(grad, np.ndarray) and grad.size == 1:
        grad = grad.item()
    if not (isinstance(grad, (int, float, numbers.Real)) and 1 < float(grad) < np.inf):  # `Real` is the slow test.
        return 1.0
    ignored = last_function.info.args.get("one_input_grad")  # By F.sink, unless it is told otherwise.
    return 1.0 if ignored else float(grad)


def _auto_forward(original: Method) -> Method:
    """A dynamic graph has no forward pass: each function runs as it is made."""

    def _cg_call(self, inputs, n_outputs, outputs, auto_forward):  # type: ignore[no-untyped-def]
        if not auto_forward or state.busy:
            return original(self, inputs, n_outputs, outputs, auto_forward)
        start = state.entered = perf_counter()
        try:
            state.busy = state.dynamic = True
            result = original(self, inputs, n_outputs, outputs, auto_forward)
            state.seconds.forward += perf_counter() - start
            for observer in _observers:
                if observer.thread == threading.get_ident():
                    output = result[0] if isinstance(result, (tuple, list)) else result
                    guarded(observer, observer.after_auto_forward, output)
            return result
        finally:
            state.busy = False
            state.seconds.followed += perf_counter() - start

    return _cg_call


def _run(
    roots: Sequence[Any], backward: bool, clears: bool, call: Method, pre_hook: Hook | None, post_hook: Hook | None
) -> Any:
    observers = []
    if not state.busy:
        state.dynamic &= backward
        if _observers and all(map(_is_computed, roots)):
            thread, run = threading.get_ident(), Pass(list(roots), backward, clears, state.dynamic)
            observers = [observer for observer in _observers if observer.hears(thread, run)]
    if not observers:
        return call(pre_hook, post_hook)
    with OwnWork():
        hooked = [each for each in observers if guarded(each, each.before_pass, run)]
        hooks = _Hooks(hooked, run, pre_hook, post_hook) if hooked else None
        start = perf_counter()
        result = hooks.around(call) if hooks else call(pre_hook, post_hook)
        if devices.is_cuda(context := training_context()) and run.trains and any(o.times_passes for o in observers):
            devices.wait_for(context)
        seconds = perf_counter() - start - (hooks.seconds if hooks else 0)
        if run.backward:
            state.seconds.backward += seconds
        else:
            state.seconds.forward += seconds
        for observer in reversed(observers):
            guarded(observer, observer.after_pass, run)
    return result


def _is_computed(root: Any) -> bool:
    """Anything else is the script's mistake, which NNabla is about to name."""
    return isinstance(root, nn.Variable) and root.parent is not None


class _Hooks:
    """One pass's function hooks: the script's own, if it gave any, and the observers inside them."""

    def __init__(self, observers: list[Observer], run: Pass, pre_hook: Hook | None, post_hook: Hook | None) -> None:
        self._observers = observers
        self.seconds = 0.0
        self._backward = run.backward
        self._pre_hook, self._post_hook = pre_hook, post_hook
        self._held: BaseException | None = None

    def around(self, call: Method) -> Any:
        try:
            result = call(self._before, self._after)
        except SystemError as error:
            self._held = unwrapped(error)
        if self._held is not None:
            raise self._held from None  # After the pass, which is when an unwatched script would get it.
        return result

    def _before(self, function: Any) -> None:
        if self._pre_hook:
            self._pre_hook(function)
        self._tell(self._observers, "before_function", function)

    def _after(self, function: Any) -> None:
        self._tell(self._observers[::-1], "after_function", function)
        if self._post_hook:
            self._post_hook(function)

    def _tell(self, observers: list[Observer], method: str, function: Any) -> None:
        try:
            start = perf_counter()
            for observer in observers if self._held is None else ():
                guarded(observer, getattr(observer, method), function, self._backward)
            self.seconds += perf_counter() - start
        except BaseException as error:
            self._held = error


def _solver_method(method: str, original: Method) -> Method:
    def call(self: Solver, *arguments: Any, **options: Any) -> Any:
        if state.busy:
            return original(self, *arguments, **options)
        if _observers:
            result = _solve(self, method, functools.partial(original, self, *arguments, **options))
        else:
            result = original(self, *arguments, **options)
        if method == SCALE:
            scale = arguments[0] if arguments else options["scale"]
            state.rescaled[self] = state.rescaled.get(self, 1.0) * float(scale)
        elif method in CHECKS:
            state.checks_gradients = True
        return result

    return call


def _solve(solver: Solver, method: str, call: Method) -> Any:
    thread = threading.get_ident()
    observers = [observer for observer in _observers if observer.hears(thread, None)]
    with OwnWork():
        for observer in observers:
            guarded(observer, observer.before_solver, solver, method)
        start = perf_counter()
        result = call()
        state.seconds.update += perf_counter() - start
        for observer in reversed(observers):
            guarded(observer, observer.after_solver, solver, method, result)
    return result


def _change(original: Method) -> Method:
    def call(self: Any, *arguments: Any, **options: Any) -> Any:
        global changes
        try:
            return original(self, *arguments, **options)
        finally:
            changes += 1

    return call
