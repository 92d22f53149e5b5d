"""The script's graphs, each read once for as long as the script keeps using it."""

from __future__ import annotations

from typing import Sequence

import nnabla as nn

from .._nnabla import follower
from .._nnabla.observer import Pass
from .._watchers.layers import Layers
from .names import Names


class Networks:
    """A graph's layers hold its memory. So they are kept only while the script uses that graph in every round."""

    def __init__(self, names: Names) -> None:
        self._names = names
        # By the roots' hashes. The roots are kept too, so that no other Variable can get those hashes.
        self._kept: dict[tuple[int, ...], tuple[Layers, Sequence[nn.Variable]]] = {}
        self._round, self._version = -1, (-1, -1)
        self._now: set[int] = set()  # The hashes of this round's roots, and below, of the last round's.
        self._before: set[int] = set()

    def note(self, run: Pass, round_: int) -> None:
        if round_ != self._round:
            was_routine = round_ > self._round + 1  # The rounds that were not noted have repeated the last that was.
            self._round, self._before, self._now = round_, self._now, set(self._now if was_routine else ())
            self._kept = {key: kept for key, kept in self._kept.items() if self._before.issuperset(key)}
        if not (run.dynamic or run.clears_buffers):
            self._now.update(map(hash, run.roots))

    def is_familiar(self, roots: Sequence[nn.Variable]) -> bool:
        """Whether this round and the last have both used them."""
        return all(hash(root) in self._before and hash(root) in self._now for root in roots)

    def of(self, roots: Sequence[nn.Variable]) -> Layers:
        if self._version != (version := (follower.changes, self._names.version)):
            self._version, self._kept = version, {}
        key = tuple(map(hash, roots))
        if key in self._kept:
            return self._kept[key][0]
        network = self._names.network(roots)
        if self.is_familiar(roots):
            self._kept[key] = network, roots
        return network
