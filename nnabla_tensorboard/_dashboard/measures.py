"""The measures that the page shows of a layer, from those that are stored of its output and of its parameters."""

from __future__ import annotations

import itertools
import math
from typing import Dict, Iterable, NamedTuple, Sequence, Tuple

import numpy as np

from .layers import Layer
from .tracks import Track

NOT_MEASURED = -1  # No measure here is negative.
_STORED_AS = {"output_gradient": "gradient_norm", "dead": "dead", "saturated": "saturated"}

_Measures = Dict[str, Tuple[np.ndarray, np.ndarray]]  # Values, and where they were measured. Both are (steps, layers).


class Block(NamedTuple):
    """One measure of some layers, at one track's steps."""

    measure: str
    track: Track
    layers: list[int]  # Their places in the list of layers.
    values: np.ndarray  # (layers, steps)


def blocks(tracks: Sequence[Track], layers: Sequence[Layer]) -> list[Block]:
    """A block leaves out the layers that never had its measure."""
    found: list[Block] = []
    with np.errstate(all="ignore"):
        for track in tracks:
            outputs, groups = {}, {}
            for place, layer in enumerate(layers):
                if layer.output and layer.output[0] is track:
                    outputs[place] = layer.output[1]
                if layer.parameters and layer.parameters[0] is track:
                    groups[place] = layer.parameters[1]
            if outputs:
                found += _blocks(track, list(outputs), _of_outputs(track, list(outputs.values())))
            if groups:
                found += _blocks(track, list(groups), _of_parameters(track, list(groups.values())))
    return found


def _blocks(track: Track, places: list[int], measures: _Measures) -> Iterable[Block]:
    for measure, (values, measured) in measures.items():
        ever = measured.any(axis=0)
        if ever.any():
            shown = np.where(measured, values.astype("<f4", copy=False), np.float32(NOT_MEASURED)).T[ever]
            yield Block(measure, track, list(itertools.compress(places, ever)), shown)


def _of_outputs(track: Track, rows: list[int]) -> _Measures:
    measures = {name: track.measure(field, rows) for name, field in _STORED_AS.items()}
    measures["spread"] = _spread(track, rows)
    return measures


def _of_parameters(track: Track, groups: list[list[int]]) -> _Measures:
    """A layer's parameters count as one long vector. Statistics and frozen ones are left out of its update ratio."""
    rows = [row for group in groups for row in group]
    starts = np.cumsum([0, *map(len, groups[:-1])])
    sizes = np.array([math.prod(track.rows[row].shape) for row in rows], float)

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts, axis=1)

    def anywhere(measured: np.ndarray) -> np.ndarray:
        return np.logical_or.reduceat(measured, starts, axis=1)

    def squared(values: np.ndarray) -> np.ndarray:
        return np.square(values, dtype=float)  # Where a vanishing gradient's square is not lost.

    gradient, has_gradient = track.measure("gradient_norm", rows)
    ratio, has_ratio = track.measure("update_ratio", rows)
    spread, has_spread = _spread(track, rows)
    mean, has_mean = track.measure("mean", rows)
    norm_squared = np.where(has_mean, squared(mean) + squared(spread), 1) * sizes
    has_ratio &= track.measure("frozen", rows)[0] == 0
    weight = np.where(has_ratio, np.maximum(norm_squared, np.finfo(np.float32).tiny), 0)
    # The largest stands for the layer: a bias or a batch norm's statistics would only blur its weights' spread.
    largest = [start + int(sizes[start : start + len(group)].argmax()) for start, group in zip(starts, groups)]
    return {
        "gradient_norm": (np.sqrt(total(squared(gradient))), anywhere(has_gradient)),
        "update_ratio": (np.sqrt(total(squared(ratio) * weight) / total(weight)), anywhere(has_ratio)),
        "weight_spread": (spread[:, largest], has_spread[:, largest]),
    }


def _spread(track: Track, rows: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The stored one is of the finite values, which would hide a NaN. And a lone value's 0 would look like a fault."""
    spread, measured = track.measure("spread", rows)
    measured &= [math.prod(track.rows[row].shape) > 1 for row in rows]
    non_finite = track.measure("non_finite", rows)[0] > 0
    return np.where(non_finite, np.float32("nan"), spread), measured | non_finite
