"""What was measured of every layer, or of every parameter, at one step.

A step's record stands alone, because TensorBoard samples steps, a resume drops some, and a network may grow. Its two
parts are the rows' descriptions, as compressed JSON, and their measures, as a float32 matrix.
"""

from __future__ import annotations

import json
import zlib
from functools import lru_cache
from typing import NamedTuple, Sequence

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary

from . import record

LABEL = b"layers"
KIND = record.KINDS[LABEL]
TAG_ENDING = "/records"  # After the name of the monitor: `activations/records`, `parameters/records`.


class Description(NamedTuple):
    """What a row is of. Layers come in the network's order."""

    name: str  # A layer's, as on the Graphs page, or a parameter's.
    op: str  # The function's type, or "Parameter".
    shape: tuple[int, ...]
    parameters: tuple[str, ...] = ()  # The names of those that a layer reads.
    picture: str = ""  # The tag of its picture, if it has one.


class Measures(NamedTuple):
    """Of a layer's output, or of a parameter's weights. None is "not measured", and NaN is a measured NaN."""

    mean: float | None = None  # This and the next three are of the finite values.
    spread: float | None = None  # The standard deviation.
    low: float | None = None
    high: float | None = None
    non_finite: float | None = None  # A count.
    dead: float | None = None  # A share of the units, from 0 to 1.
    saturated: float | None = None  # Likewise.
    gradient_norm: float | None = None
    update_ratio: float | None = None
    frozen: float | None = None  # 1 or 0.


class Table(NamedTuple):
    """A decoded record. The arrays are (rows, measures)."""

    descriptions: tuple[Description, ...]
    values: np.ndarray
    measured: np.ndarray


_NOT_MEASURED = 0x7FC0_0001  # A NaN with a payload, which no arithmetic makes.


def encode(tag: str, rows: Sequence[tuple[Description, Measures]]) -> Summary:
    given = np.array([measures for _, measures in rows], object).reshape(-1, len(Measures._fields))
    with np.errstate(over="ignore"):
        values = given.astype("<f4")
    values[np.isnan(values)] = np.nan
    values.view("<u4")[np.equal(given, np.array(None))] = _NOT_MEASURED
    return record.encode(tag, LABEL, [_pack(tuple(description for description, _ in rows)), values.tobytes()])


def decode(parts: Sequence[bytes]) -> Table:
    descriptions = _unpack(bytes(parts[0]))
    # A later release may add measures at the end.
    values = np.frombuffer(parts[1], "<f4").reshape(len(descriptions), -1 if descriptions else 0)
    values = values[:, : len(Measures._fields)]
    return Table(descriptions, values, values.view("<u4") != _NOT_MEASURED)


@lru_cache(maxsize=8)
def _pack(descriptions: tuple[Description, ...]) -> bytes:
    return zlib.compress(json.dumps(descriptions).encode())


@lru_cache(maxsize=64)
def _unpack(packed: bytes) -> tuple[Description, ...]:
    rows = json.loads(zlib.decompress(packed))
    return tuple(
        Description(name, op, tuple(shape), tuple(used), picture) for name, op, shape, used, picture, *_ in rows
    )
