"""The script's solvers: their names, and the rounds that their updates make."""

from __future__ import annotations

import dataclasses
from collections import Counter
from typing import Callable, Iterable, Mapping, Optional, Sequence, Union

import nnabla as nn
from nnabla.solver import Solver

from .._graph.model import common, split
from .._nnabla import follower
from .._nnabla.parameters import numbered
from .._nnabla.search import instances_of
from .._nnabla.solvers import is_abandoned, packed_in
from .._watchers.layers import Layers
from .names import Names
from .steps import RoundSchedule

Solvers = Optional[Union[Solver, Sequence[Solver], Mapping[str, Solver]]]


@dataclasses.dataclass(eq=False)
class Track:
    """A solver, and those that later take its place."""

    solver: Solver
    name: str = ""
    last_round: int = -2
    schedule: RoundSchedule | None = None
    roots: frozenset[int] = frozenset()  # The hashes of the Variables whose passes led to its last update.
    parameters: dict[str, nn.Variable] = dataclasses.field(default_factory=dict)  # Under our names, in their order.
    _held: set[int] = dataclasses.field(default_factory=set)
    _refreshed: tuple[int, int] | None = None

    def refresh(self, names: Names, networks: Callable[[], list[Layers]]) -> None:
        """It runs at every update, so it looks names up only when the solver's parameters have changed."""
        last, self._refreshed = self._refreshed, (id(self.solver), follower.alterations)
        if last == self._refreshed:
            return
        held = {hash(variable): variable for variable in self.solver.get_parameters().values()}
        if held.keys() != self._held:
            self._held = set(held)
            if packed := packed_in(list(held.values()), lambda: _trainable(networks())):
                held = {hash(variable): variable for variable in packed}
            names.learn(list(held.values()), self.solver)
            by_hash = {hash(v): name for name, v in reversed(names.table().items()) if hash(v) in held}
            self.parameters = {name: held[key] for key, name in reversed(by_hash.items())}


class Tracks:
    """A round begins when a solver updates again, or when the one that came first does."""

    def __init__(self, given: Solvers) -> None:
        self.round = -1
        self.all: list[Track] = []
        self.updates: Mapping[Track, int] = {}  # Replaced at each update, so that the clock can keep it.
        self.given = _named(given)
        self._uses = Counter(self.given.values())
        self._expected: set[int] | None = None  # The hashes of what other solvers held at the first update.
        self._shares_network = False

    def follows(self, solver: Solver) -> bool:
        return not self.given or solver in self.given

    def of(self, solver: Solver) -> Track:
        for track in self.all:
            if track.solver is solver:
                return track
        # A progressive GAN makes new solvers at each stage. They carry on the old ones' curves.
        held = set(solver.get_parameters().values())
        for track in self.all:
            if is_abandoned(track) and not held.isdisjoint(track.solver.get_parameters().values()):
                track.solver = solver
                return track
        self.all = [track for track in self.all if not is_abandoned(track)]
        self.updates = {track: count for track, count in self.updates.items() if track in self.all}
        track = Track(solver, self.given.get(solver, ""))
        self.all.append(track)
        return track

    def next_round(self, track: Track) -> int:
        return self.round + (track.last_round == self.round or track is self.all[0])

    @property
    def upcoming_round(self) -> int:
        """That of the next update, if the solvers go on as in the last round."""
        return self.round + all(track.last_round != self.round - 1 for track in self.all if track.last_round >= 0)

    def count_update(self, track: Track) -> None:
        self.round = track.last_round = self.next_round(track)
        self.updates = {**self.updates, track: self.updates.get(track, 0) + 1}

    def name(self, track: Track) -> str:
        """The user's name for it, or the scope that holds all its parameters, or its kind."""
        if not track.name:
            scope = common(*[split(name)[:-1] for name in track.parameters] or [()])
            track.name = numbered("/".join(scope) or track.solver.name.lower(), self._uses)
        return track.name

    def held_by_others(self, track: Track, named: Iterable[nn.Variable]) -> set[nn.Variable]:
        """Those of `named` that another solver holds, and this one does not."""
        if self._expected is None:  # At the first update, a GAN's second solver has not been heard of.
            self._expected = set(map(hash, _held_by(self.given or instances_of(Solver)) - _held_by([track.solver])))
        held = set(map(hash, _held_by(each.solver for each in self.all))) | self._expected
        others = {variable for variable in named if hash(variable) in held} - set(track.parameters.values())
        # A solver that is kept only for saving an average holds nothing that needs a gradient.
        self._shares_network |= any(variable.need_grad for variable in others)
        return others

    @property
    def are_several(self) -> bool:
        return len(self.all) > 1 or self._shares_network


def _trainable(networks: list[Layers]) -> list[nn.Variable]:
    return list({node.source: None for each in networks for node in each.parameters if node.source.need_grad})


def _held_by(solvers: Iterable[Solver]) -> set[nn.Variable]:
    return {variable for solver in solvers for variable in solver.get_parameters().values()}


def _named(given: Solvers) -> dict[Solver, str]:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        pairs = [(solver, str(name)) for name, solver in given.items()]
    else:
        pairs = [(solver, "") for solver in (given if isinstance(given, (list, tuple)) else [given])]
    if not pairs or not all(isinstance(solver, Solver) for solver, _ in pairs):
        raise TypeError(f"Got solvers={given!r}; expected a solver, a list of them, or a dict of names and solvers")
    return dict(pairs)
