"""The script's solvers: their names, and the rounds that their updates make."""

from __future__ import annotations

import dataclasses
from collections import Counter
from typing import Iterable, Mapping, Optional, Sequence, Union

import nnabla as nn
from nnabla.solver import Solver

from .._graph.model import common, split
from .._nnabla.parameters import numbered
from .._nnabla.solvers import is_abandoned

Solvers = Optional[Union[Solver, Sequence[Solver], Mapping[str, Solver]]]


@dataclasses.dataclass(eq=False)
class Track:
    """A solver, and those that later take its place."""

    solver: Solver
    name: str = ""
    last_round: int = -2
    measured_round: int | None = None  # The last in which it was measured for showing.
    first_round: int = 0
    roots: frozenset[int] = frozenset()  # The hashes of the Variables whose passes led to its last update.
    held: set[int] = dataclasses.field(default_factory=set)  # The hashes of its parameters.
    names: dict[int, str] = dataclasses.field(default_factory=dict)  # Of those that have one, in the network's order.


class Tracks:
    """A round begins when a solver updates again, or when the one that came first does."""

    def __init__(self, given: Solvers) -> None:
        self.round = -1
        self.all: list[Track] = []
        self.updates: Mapping[Track, int] = {}  # Replaced at each update, so that the clock can keep it.
        self.given = _named(given)
        self._uses = Counter(self.given.values())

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
        track.first_round = self.next_round(track)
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

    def name(self, track: Track, parameter_names: Iterable[str]) -> str:
        """The user's name for it, or the scope that holds all its parameters, or its kind."""
        if not track.name:
            scope = common(*[split(name)[:-1] for name in parameter_names] or [()])
            track.name = numbered("/".join(scope) or track.solver.name.lower(), self._uses)
        return track.name


def held_by(solvers: Iterable[Solver]) -> set[nn.Variable]:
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
