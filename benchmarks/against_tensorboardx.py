"""The same calls through both SummaryWriters, from opening to closing, and the bare cost as a floor."""

from __future__ import annotations

import os
from functools import partial
from typing import Any, Callable
from unittest import mock

import crc32c  # noqa: F401  Without it, tensorboardX would compute its checksums in Python.
import networks
import nnabla as nn
import numpy as np
import tensorboardX
from matplotlib import cbook
from PIL import Image
from timing import Work, against, bytes_written, duration, heading, peak_megabytes, race, row

from nnabla_tensorboard import SummaryWriter

Calls = Callable[[Any], None]


def through(kind: Any, calls: Calls) -> Work:
    def work(directory: str) -> None:
        with kind(directory) as writer:
            calls(writer)

    return work


def scalars(writer: Any, count: int = 20_000, tags: int = 1) -> None:
    names = [f"loss/{number}" for number in range(tags)]
    for step in range(count // tags):
        for name in names:
            writer.add_scalar(name, step * 0.001, step)


def histograms(arrays: list[np.ndarray], writer: Any) -> None:
    for step, array in enumerate(arrays):
        writer.add_histogram("values", array, step)


def images(array: np.ndarray, writer: Any) -> None:
    writer.add_image("image", array, 0)


def bare(count: int, arrays: list[np.ndarray], directory: str) -> None:
    """One `write` per event and one pass over each array."""
    with open(os.path.join(directory, "floor"), "ab", buffering=0) as file:
        for array in arrays:
            array.max()
        for _ in range(count):
            file.write(b"0123456789" * 5)


def compare(name: str, calls: Calls, floor: Work, target: float | None, extra: str = "", rounds: int = 7) -> None:
    contenders = through(SummaryWriter, calls), through(tensorboardX.SummaryWriter, calls), floor
    ours, theirs, least = race(*contenders, rounds=rounds)
    verdict = against(f"{target}×", theirs / ours >= target) if target else ""
    row(name, duration(ours), duration(theirs), duration(least), f"{theirs / ours:.1f}×", verdict, extra)


def pictures(rng: np.random.Generator) -> dict[str, np.ndarray]:
    photograph = Image.open(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))).crop((0, 0, 512, 512))
    y, x = np.mgrid[0:1:512j, 0:1:512j]
    return {
        "noise": rng.random((3, 512, 512)),
        "photograph": np.asarray(photograph).transpose(2, 0, 1) / 255,
        "smooth waves": np.sin([9 * x + 5 * y, 14 * np.hypot(x, y), 20 * x * y]) / 2 + 0.5,
        "gentle gradients": np.array([x * y, y, np.hypot(x, y) / 1.5]),
    }


def main() -> None:
    rng = np.random.default_rng(0)
    heading("Beside tensorboardX", "Work", "Ours", "tensorboardX", "Floor", "Faster by", "Target", "Also")
    compare("20,000 `add_scalar`", scalars, partial(bare, 20_000, []), 10)

    normal = rng.standard_normal(10**7, np.float32)
    for name, array in {"normal": normal, "ReLU": np.maximum(normal, 0)}.items():
        calls = partial(histograms, [array])
        memory = peak_megabytes(through(SummaryWriter, calls))
        extra = f"{memory:.1f} MB of memory ({against('under 16', memory < 16)})"
        compare(f"histogram of 10M float32, {name}", calls, partial(bare, 1, [array]), 12, extra, rounds=15)
        with mock.patch("nnabla_tensorboard._summaries.statistics.tally", None):
            compare("the same, without the C module", calls, partial(bare, 1, [array]), 12)

    small = list(rng.standard_normal((1000, 256), np.float32))
    compare("1,000 histograms of 256 values", partial(histograms, small), partial(bare, 1000, small), 5)

    for name, picture in pictures(rng).items():
        array = np.ascontiguousarray(picture, np.float32)
        draw = partial(images, array)
        ours, theirs = (bytes_written(through(kind, draw)) for kind in (SummaryWriter, tensorboardX.SummaryWriter))
        extra = f"{ours / theirs - 1:+.0%} in size ({against('at most +10%', ours <= 1.1 * theirs)})"
        compare(f"512×512 RGB float image, {name}", draw, partial(bare, 1, [array]), 2, extra, rounds=15)

    nn.clear_parameters()
    networks.resnet50()
    shapes = [variable.shape for variable in nn.get_parameters().values()]
    arrays = [rng.standard_normal(shape, np.float32) for shape in shapes * 2]
    extra = f"{len(arrays)} arrays, {sum(array.size for array in arrays) / 1e6:.0f}M values"
    floor = partial(bare, len(arrays), arrays)
    compare("all weights and gradients of a ResNet-50", partial(histograms, arrays), floor, None, extra, rounds=3)
