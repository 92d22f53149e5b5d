"""The script's graphs, each read once for as long as the script trains it."""

from __future__ import annotations

from typing import AbstractSet, Sequence

import nnabla as nn

from .._nnabla import follower
from .._watchers.layers import Layers
from .names import Names


class Networks:
    """A graph's layers hold its memory. So they are let go after a round in which it has led to no update."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._in_use: AbstractSet[int] = frozenset()
        # By the root's hash. The root is kept too, so that no other Variable can get that hash.
        self._kept: dict[int, tuple[Layers, nn.Variable]] = {}
        self._version = (0, 0)

    def keep_only(self, in_use: AbstractSet[int]) -> None:
        """Call it after an update, with the hashes of the roots that have led to the latest ones."""
        self._in_use = in_use
        self._kept = {key: kept for key, kept in self._kept.items() if key in in_use}

    def of(self, roots: Sequence[nn.Variable]) -> Layers:
        if self._version != (version := (follower.alterations, self._names.version)):
            self._version, self._kept = version, {}
        kept = self._kept.get(hash(roots[0])) if len(roots) == 1 else None
        return kept[0] if kept else self._names.network(roots)

    def before_backward(self, root: nn.Variable) -> Layers:
        """As `of`. Only now is a graph kept, since its shapes follow a `reset_shape` only in the next forward pass."""
        network = self.of([root])
        if hash(root) in self._in_use:
            self._kept[hash(root)] = network, root
        return network
