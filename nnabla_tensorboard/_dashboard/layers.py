"""One list of layers, in the network's order, from the records of layers, of parameters, or of both."""

from __future__ import annotations

import dataclasses
import math
from typing import Iterator, Sequence

from .._summaries.layer_records import Description
from .tracks import Track, merge_orders

_PARAMETER = "Parameter"


@dataclasses.dataclass
class Layer:
    """A row of the page: a function, or the parameters of one scope that no recorded function reads."""

    description: Description
    output: tuple[Track, int] | None = None  # Where its output's measures are.
    parameters: tuple[Track, list[int]] | None = None  # Where its parameters' are.


def join(tracks: Sequence[Track]) -> list[Layer]:
    # Of two monitors with the same rows or names, the one that sees more comes first, and keeps them.
    tracks = sorted(tracks, key=lambda track: (-len(track.rows), -len(track.steps), track.monitor))
    tracks = [track for n, track in enumerate(tracks) if track.rows and not any(map(track.repeats, tracks[:n]))]
    layers: dict[str, Layer] = {}
    order = merge_orders(
        [_add(layers, track, Layer(row, output=(track, number))) for number, row in enumerate(track.rows)]
        for track in tracks
        if track.rows[0].op != _PARAMETER
    )
    for track in tracks:
        if track.rows[0].op == _PARAMETER:
            order = _place(order, _attach(layers, track))
    return [layers[name] for name in order]


def _add(layers: dict[str, Layer], track: Track, layer: Layer) -> str:
    """Two monitors may mean different things by one name, such as a training's layer and a validation's."""
    name = layer.description.name
    while name in layers:
        name += f" ({track.monitor})"
    layer.description = layer.description._replace(name=name)
    layers[name] = layer
    return name


def _attach(layers: dict[str, Layer], track: Track) -> list[str]:
    """Give each parameter to the layers that read it, or to a new one. Returns those, in the parameters' order."""
    numbers = {row.name: number for number, row in enumerate(track.rows)}
    holders: dict[int, str] = {}
    for name, layer in layers.items():
        read = [numbers[parameter] for parameter in layer.description.parameters if parameter in numbers]
        if read and layer.parameters is None:
            layer.parameters = track, read
            holders.update({number: name for number in read if number not in holders})
    scopes: dict[str, list[int]] = {}
    for name, number in numbers.items():
        if number not in holders:
            scopes.setdefault(name.rpartition("/")[0] or name, []).append(number)
    for scope, members in scopes.items():
        largest = max((track.rows[number] for number in members), key=lambda row: math.prod(row.shape))
        layer = Layer(Description(scope, "Parameters", largest.shape), parameters=(track, members))
        holders.update(dict.fromkeys(members, _add(layers, track, layer)))
    return list(dict.fromkeys(holders[number] for number in sorted(holders)))


def _place(order: list[str], holders: list[str]) -> list[str]:
    """Put the new names among `holders` into `order`: each before the first layer of its scope, if there is one."""
    first: dict[str, int] = {}
    last: dict[str, int] = {}
    for position, name in enumerate(order):
        for scope in _scopes(name):
            first.setdefault(scope, position)
            last[scope] = position
    before: dict[int, list[str]] = {}
    known, position, past_scope = set(order), 0, 0
    for name in holders:
        shared = [scope for scope in _scopes(name) if scope in first]
        if name in known:
            position = max(position, first[name] + 1)
        else:
            position = max(position, first[shared[-1]] if shared else past_scope)
            before.setdefault(position, []).append(name)
        past_scope = last[shared[0]] + 1 if shared else position
    placed = [each for position, name in enumerate(order) for each in (*before.get(position, ()), name)]
    return placed + before.get(len(order), [])


def _scopes(name: str) -> Iterator[str]:
    """`a`, `a/b` and `a/b/c`, for `a/b/c`."""
    parts = name.split("/")
    return ("/".join(parts[:count]) for count in range(1, len(parts) + 1))
