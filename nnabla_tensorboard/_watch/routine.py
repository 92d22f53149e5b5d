"""The steps at which nothing is due, in the commonest loop: one solver, and one static graph on the CPU."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import nnabla as nn

from .._nnabla.arrays import has_data, view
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
        self.root = root
        self.has_gradients = False  # Whether it has taken a backward pass since the last update.
        self._is_quiet = False  # Whether a forward pass has found this step not to be due.
        self._training, self._track = training, track

    def takes(self, method: str, subject: Any, seed: Any) -> bool:
        if method == FORWARD:
            self._is_quiet = self._training.logbook.is_idle and not self._training.is_due(self._track)
            return self._is_quiet
        if method == BACKWARD:
            is_unscaled = isinstance(seed, (int, float)) and seed <= 1
            return subject is self.root and is_unscaled and self._is_quiet and self._takes_backward()
        if subject is not self._track.solver:
            return False
        if method == UPDATE:
            return self.has_gradients and not subject.check_inf_or_nan_grad()
        return method == ZERO or method in ADJUSTMENTS

    def after_update(self) -> None:
        training, track = self._training, self._track
        self.has_gradients = self._is_quiet = False
        training.tracks.count_update(track)
        training.diagnose(Diagnosis.after_update, track.name, track.last_round)

    def _takes_backward(self) -> bool:
        training, track, root = self._training, self._track, self.root
        if not (root.size == 1 and has_data(root) and math.isfinite(loss := view(root.data).item())):
            return False
        if not self.has_gradients:
            if training.diagnose(Diagnosis.needs_round, track, loss):
                return False
            training.logbook.sample_system(track.last_round)
            self.has_gradients = True
        return True
