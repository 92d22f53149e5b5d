"""What the rules of the findings read: plain records, with nothing of NNabla in them."""

from __future__ import annotations

import dataclasses
import enum
from typing import NamedTuple

import numpy as np


class Feed(NamedTuple):
    """What a first layer gets: one that has no other layer with weights before it."""

    layer: str
    kernel: str  # The name of its weights, which several layers may share.
    shape: tuple[int, ...]
    ids: bool = False  # The layer is an embedding, so the values' size means nothing.
    low: float | None = None  # This and the next two are None if NNabla has freed the values.
    high: float | None = None
    size: float | None = None  # The root mean square.
    fingerprint: int | None = None  # Of the inputs behind it. None if the graph draws them at random.
    is_batch: bool = True  # Not positions or an initial state, which are the same for each sample.
    normalized: bool = False  # A normalization takes the input's size out of the layer's output again.


class Labels(NamedTuple):
    """The labels that count in a cross entropy."""

    layer: str
    classes: int | None  # None for a binary cross entropy.
    values: np.ndarray  # Each value once, sorted. For a binary cross entropy, the lowest and the highest.
    counts: np.ndarray


class Doubled(NamedTuple):
    """A softmax or a sigmoid, and the function after it that applies the same again."""

    layer: str
    op: str
    second: str


class Flow(NamedTuple):
    """The gradient at the output of a layer with weights."""

    layer: str
    kernel: str  # The name of its weights, which several layers may share.
    depth: int  # How many such layers lie before it, on the longest path.
    gradient: float  # The norm, with any loss scale still in it.
    recurrent: bool = False  # It runs a loop of its own, as PF.rnn does.


class Units(NamedTuple):
    """A hidden nonlinearity: a rectifier has `active`, and a tanh or a sigmoid has `saturated`."""

    layer: str
    samples: int  # How many values of each unit were seen.
    active: np.ndarray | None = None  # For each unit, whether any of them passed a gradient.
    saturated: float | None = None  # The share of the values on the function's flat ends.


class Kernel(NamedTuple):
    """Norms of the weights of an affine layer, a convolution or the like, at one update."""

    name: str
    weights: float
    change: float
    gradient: float


class Why(enum.Enum):
    """Why a parameter that wants a gradient is not being updated."""

    NO_SOLVER = enum.auto()
    BLOCKED = enum.auto()  # Its layer feeds the loss, through a variable that passes no gradient back.
    ERASED = enum.auto()  # The loss's gradient reaches it, and is gone by the update.
    UNUSED = enum.auto()  # It is in no loss's graph so far.


class Idle(NamedTuple):
    """A parameter that wants a gradient, and is not being updated."""

    name: str
    layer: str
    why: Why
    pretrained: bool = False  # It was trained before this process, which has never updated it.


class Look(NamedTuple):
    """One update of one solver, and the backward passes that led to it."""

    age: int  # The iterations since watching began, which is what patience is counted in.
    rate: float
    loss: float | None = None  # Before the update.
    chance: float | None = None  # The loss of a blind guess, if the loss is a plain cross entropy.
    stale: bool = False  # No pass since this solver's last update began with cleared gradients.
    normalized: bool = False  # The network has a batch norm or one of its kin.
    feeds: tuple[Feed, ...] = ()
    labels: tuple[Labels, ...] = ()
    doubled: tuple[Doubled, ...] = ()
    flows: tuple[Flow, ...] = ()
    units: tuple[Units, ...] = ()
    kernels: tuple[Kernel, ...] = ()
    idle: tuple[Idle, ...] = ()


class Point(NamedTuple):
    """A value of one of the script's series."""

    age: int  # When it was logged.
    step: int  # The index that the script gave it, which may count epochs.
    value: float


class Timing(NamedTuple):
    """Seconds of one iteration."""

    inside: float  # The passes and the updates.
    outside: float


class NonFinite(NamedTuple):
    """The first NaN or infinity."""

    age: int
    layer: str | None
    message: str
    in_data: bool = False


@dataclasses.dataclass
class Evidence:
    """All that is known of a training so far. A long one keeps its first and its latest looks, points and timings."""

    first_step: int = 0  # The script's own count when watching began.
    age: int = 0
    looks: dict[str, list[Look]] = dataclasses.field(default_factory=dict)  # By solver.
    series: dict[str, list[Point]] = dataclasses.field(default_factory=dict)  # The script's losses, by tag.
    timings: list[Timing] = dataclasses.field(default_factory=list)
    non_finite: NonFinite | None = None
    ended: bool = False  # No more evidence will come.
