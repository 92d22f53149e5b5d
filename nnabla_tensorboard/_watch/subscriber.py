"""How another part, such as the findings, follows the training that `watch` follows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Mapping, NamedTuple

import nnabla as nn
from nnabla.solver import Solver

from .._monitors.directory import MonitorDirectory
from .._nnabla.follower import Pass
from .._support.notices import logger
from .._watchers.origin import Origin

if TYPE_CHECKING:
    from .training import Training


class Update(NamedTuple):
    """One solver's coming update."""

    solver: Solver
    name: str
    round: int  # `Training.step_of` gives its step.
    learning_rate: float
    parameters: Mapping[str, nn.Variable]  # Under their names in the records. Their `need_grad` means nothing.
    gradient_factor: float  # The gradients, as they are now, times this have no loss scale in them.
    calls: tuple[str, ...]  # Which of weight_decay and clip_grad_by_norm it has done since the backward pass.


class Subscriber:
    """Override what you want to hear of. All is called by the training thread. One that raises hears no more."""

    failed = False

    def __init__(self, training: Training) -> None:
        self.training = training

    def before_pass(self, run: Pass) -> bool:
        """Return True to hear of this pass's functions."""
        return False

    def before_function(self, function: Any, backward: bool) -> None: ...

    def after_function(self, function: Any, backward: bool) -> None:
        """The function's buffers are still whole."""

    def after_pass(self, run: Pass) -> None: ...

    def before_update(self, update: Update) -> None: ...

    def after_update(self, update: Update) -> None: ...

    def on_start(self, directory: MonitorDirectory, first_step: int) -> None:
        """The steps are known from now on. Nothing may be logged before."""

    def on_non_finite(self, round_: int, origin: Origin) -> bool:
        """The first NaN or infinity. Return True if you tell the user, so that `watch` does not."""
        return False

    def close(self) -> None:
        """`on_start` has been called, if there was any training."""

    def fail(self, error: Exception) -> None:
        self.failed = True
        logger.warning(f"watch: {type(self).__name__} has stopped, and training goes on: {error!r}")
