"""Finds a script's Modules and solvers. NNabla keeps no list of them, but the garbage collector does."""

from __future__ import annotations

import gc
from typing import TypeVar

Item = TypeVar("Item")


def instances_of(kind: type[Item]) -> list[Item]:
    """It looks at every object of the process, which takes tens of milliseconds: do not call it at each step."""
    frozen = gc.get_freeze_count()  # What `gc.freeze()` has set aside is not listed.
    try:
        if frozen:
            gc.unfreeze()
        everything = gc.get_objects()
    finally:
        if frozen:
            gc.freeze()
    # By type, because `isinstance` asks a proxy for its class, which runs foreign code.
    kinds = {each for each in set(map(type, everything)) if issubclass(each, kind)}
    return [item for item in everything if type(item) in kinds] if kinds else []
