"""Notices the first NaN or infinity, from the loss and the parameters' gradients alone."""

from __future__ import annotations

import functools
import math
from typing import Callable, Iterable

import nnabla as nn
import numpy as np

from .._nnabla import devices
from .._nnabla.arrays import has_data, is_written, single_number, view
from .._nnabla.follower import training_context
from .._nnabla.links import losses_of
from .._watchers.meter import Meter
from .._watchers.origin import BACKWARD, MAX_SKIPPED_UPDATES, WEIGHTS, Origin, Trace
from .measurement import Measurement
from .passes import Passes
from .solvers import Track


class Alarm:
    """A script that scales its loss overflows on purpose, and skips that update. So an infinite loss, or a bad
    gradient, counts only when it reaches an update, or when the script has skipped too many in a row.
    """

    def __init__(self, report: Callable[[Origin], None]) -> None:
        self.rang = False
        self._report = report
        self._suspect: Origin | None = None
        self._skipped = 0

    def check_loss(self, root: nn.Variable, number: float | None, passes: Passes) -> None:
        """Call it before the backward pass, which frees the evidence. `number` is from `plain_loss`."""
        if self.rang or self._suspect or (number is not None and math.isfinite(number)):
            return
        bad = _non_finite(((loss, loss.data) for loss in losses_of(root) if has_data(loss)), root.parent.context)
        if bad:
            passes.probe.meter.finish()
            self._suspect = Trace(passes.network_of(root), passes.probe).from_loss()
            if any(np.isnan(view(loss.data)).any() for loss in bad):
                self._ring(self._suspect)

    def before_update(self, track: Track, passes: Passes) -> None:
        self._skipped = 0
        self._check_gradients(track, passes)

    def on_skip(self, track: Track, passes: Passes) -> None:
        self._skipped += 1
        if self._skipped == MAX_SKIPPED_UPDATES:
            self._check_gradients(track, passes)
        self._suspect = None

    def check_weights(self, measurement: Measurement) -> None:
        """A ReLU can hide NaN weights from both the loss and the gradients."""
        for each in measurement.parameters:
            if each.weights.statistics.non_finite and not each.frozen:
                sentence = f"the parameter {each.name} has a NaN or infinity, though the loss and gradients had none."
                self._ring(Origin(WEIGHTS, None, False, sentence, "An update at or before this step has made it."))

    def _check_gradients(self, track: Track, passes: Passes) -> None:
        self._ring(self._suspect)
        held, context = track.parameters, training_context()
        # The solver's own check is one call, but on a GPU it would wait for the device once per parameter.
        if self.rang or not (devices.reduces_on_device(context) or track.solver.check_inf_or_nan_grad()):
            return
        bad = _non_finite(((v, grad) for v in held.values() if is_written(grad := v.grad)), context)
        if bad:
            passes.probe.meter.finish()
            for network in passes.networks():
                self._ring(Trace(network, passes.probe).from_gradients(set(bad)))
            name = next(name for name, variable in held.items() if variable == bad[0])
            self._ring(Origin(BACKWARD, None, False, f"the gradient of {name} has a NaN or infinity."))

    def _ring(self, origin: Origin | None) -> None:
        if origin and not self.rang:
            self.rang = True
            self._report(origin)


def plain_loss(root: nn.Variable) -> float | None:
    """Before a backward pass, its loss, if that is one number and can be read without waiting for a GPU."""
    if devices.reduces_on_device(training_context()) or root.parent.info.type_name == "Sink":
        return None
    return single_number(root)


def _non_finite(arrays: Iterable[tuple[nn.Variable, nn.NdArray]], context: nn.Context) -> list[nn.Variable]:
    meter = Meter()
    bad: list[nn.Variable] = []
    for variable, array in arrays:
        meter.check(array, context, functools.partial(bad.append, variable))
    meter.finish()
    return bad
