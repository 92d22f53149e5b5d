"""What a Solver does not say of itself."""

from __future__ import annotations

import sys
from typing import Any

from nnabla.solver import Solver


def earlier_updates(solver: Solver) -> int:
    """How many it has made, those of a checkpoint whose states it has loaded included."""
    return max((state.t for state in solver.get_states().values()), default=0)


def is_abandoned(holder: Any) -> bool:
    """Whether nothing but `holder.solver` refers to a solver. A Solver takes no weak references."""
    return sys.getrefcount(holder.solver) <= 2  # The other reference is this call's argument.
