"""The steps at which nothing is due, in the commonest loop: one solver, and one static graph on the CPU."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import nnabla as nn

from .._nnabla.arrays import single_number
from .._nnabla.observer import ADJUSTMENTS, BACKWARD, FORWARD, UPDATE, ZERO, Shortcut
from .diagnosis import Diagnosis
from .solvers import Track

if TYPE_CHECKING:
    from .training import Training


class Routine(Shortcut):
    """Takes the calls of a step that repeats the last one, and only checks for a NaN or a surprise.

    Whatever is due, new or wrong is left to the Training, which then ends the routine. So it changes no result,
    except that a step which becomes due only after its forward pass leaves the measuring to the next.
    """

    def __init__(self, training: Training, track: Track, root: nn.Variable) -> None:
        self._training, self._track, self._root = training, track, root
        self.took_forward = self._took_backward = False  # Since the last update.

    def take(self, method: str, subject: Any, grad: Any) -> bool:
        if method == FORWARD:
            return self._track.roots.issuperset(map(hash, subject)) and self._take_forward()
        if method == BACKWARD:
            is_unscaled = isinstance(grad, (int, float)) and grad <= 1
            return subject is self._root and is_unscaled and self.took_forward and self._take_backward()
        if subject is not self._track.solver:
            return False
        if method == UPDATE:
            return self._took_backward and not subject.check_inf_or_nan_grad()
        return method == ZERO or method in ADJUSTMENTS

    def after_update(self) -> None:
        self.took_forward = self._took_backward = False
        self._training.tracks.count_update(self._track)
        self._training.diagnose(Diagnosis.after_update, self._track.name, self._track.last_round)

    def _take_forward(self) -> bool:
        logbook = self._training.logbook
        if not logbook.is_idle or self._training.is_due(self._track):
            return False
        if not self.took_forward:
            logbook.sample_system(self._track.last_round)
        self.took_forward = True
        return True

    def _take_backward(self) -> bool:
        loss = single_number(self._root)
        if loss is None or not math.isfinite(loss):
            return False
        if not self._took_backward and self._training.diagnose(Diagnosis.refuses_to_skip, self._track, loss):
            return False
        self._took_backward = True
        return True
