"""The same calls through both SummaryWriters, from opening to closing, beside faster libraries and the bare cost."""

from __future__ import annotations

import io
import os
from functools import partial
from typing import Any, Callable
from unittest import mock

import crc32c  # noqa: F401  Without it, tensorboardX would compute its checksums in Python.
import fast_histogram
import networks
import nnabla as nn
import numpy as np
import pytest
import tboard
import tensorboardX
from matplotlib import cbook
from PIL import Image, ImageSequence
from timing import Timing, Work, against, bytes_written, duration, heading, once, peak_megabytes, row, timings

from nnabla_tensorboard import SummaryWriter
from nnabla_tensorboard._summaries import video
from nnabla_tensorboard._support.notices import Notices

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


def in_tboard(directory: str) -> None:
    """Like ours, it has each event in the file when the call returns."""
    writer = tboard.EventWriter(directory)
    for step in range(20_000):
        writer.add_scalar("loss/0", step * 0.001, step)


def in_fast_histogram(array: np.ndarray, _: str) -> None:
    """It must be told the range. It gives equal bins and no sums, and writes nothing."""
    fast_histogram.histogram1d(array, 60, (float(np.fmin.reduce(array)), float(np.fmax.reduce(array))))


def without_c(work: Work, directory: str) -> None:
    with mock.patch("nnabla_tensorboard._summaries.statistics.tally", None):
        work(directory)


def contenders(calls: Calls, floor: Work) -> tuple[Work, Work, Work]:
    return through(SummaryWriter, calls), through(tensorboardX.SummaryWriter, calls), floor


def show(name: str, times: list[Timing], target: float | None, extra: str) -> None:
    ratio = times[1].median / times[0].median
    verdict = against(f"{target}×", ratio >= target) if target else ""
    row(name, *(time.show() for time in times), f"{ratio:.1f}×", verdict, extra)


def compare(name: str, calls: Calls, floor: Work, target: float | None, extra: str = "", rounds: int = 7) -> None:
    show(name, timings(*contenders(calls, floor), rounds=rounds), target, extra)


def photograph() -> np.ndarray:
    return np.asarray(Image.open(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))))[:512, :512]


def pictures(rng: np.random.Generator) -> dict[str, np.ndarray]:
    y, x = np.mgrid[0:1:512j, 0:1:512j]
    return {
        "noise": rng.random((3, 512, 512)),
        "photograph": photograph().transpose(2, 0, 1) / 255,
        "smooth waves": np.sin([9 * x + 5 * y, 14 * np.hypot(x, y), 20 * x * y]) / 2 + 0.5,
        "gentle gradients": np.array([x * y, y, np.hypot(x, y) / 1.5]),
    }


def beside_tensorboardx(rng: np.random.Generator, normal: np.ndarray) -> None:
    heading("Beside tensorboardX", "Work", "Ours", "tensorboardX", "Floor", "Faster by", "Target", "Also")
    *times, rust = timings(*contenders(scalars, partial(bare, 20_000, [])), in_tboard, rounds=9)
    extra = f"`tboard`, in Rust: {rust.show()}, or {rust.median / times[0].median:.2f} of our time"
    show("20,000 `add_scalar`", times, 20, extra)

    for name, array in {"normal": normal, "ReLU": np.maximum(normal, 0)}.items():
        calls = partial(histograms, [array])
        memory = peak_megabytes(through(SummaryWriter, calls))
        extra = f"{memory:.1f} MB of memory ({against('under 16', memory < 16)})"
        compare(f"histogram of 10M float32, {name}", calls, partial(bare, 1, [array]), 12, extra)

    small = list(rng.standard_normal((1000, 256), np.float32))
    compare("1,000 histograms of 256 values", partial(histograms, small), partial(bare, 1000, small), 5)

    for name, picture in pictures(rng).items():
        array = np.ascontiguousarray(picture, np.float32)
        draw = partial(images, array)
        size, theirs = (bytes_written(through(kind, draw)) for kind in (SummaryWriter, tensorboardX.SummaryWriter))
        extra = f"{size / theirs - 1:+.0%} in size ({against('at most +10%', size <= 1.1 * theirs)})"
        compare(f"512×512 RGB float image, {name}", draw, partial(bare, 1, [array]), 2, extra, rounds=15)

    nn.clear_parameters()
    networks.resnet50()
    shapes = [variable.shape for variable in nn.get_parameters().values()]
    arrays = [rng.standard_normal(shape, np.float32) for shape in shapes * 2]
    extra = f"{len(arrays)} arrays, {sum(array.size for array in arrays) / 1e6:.0f}M values"
    floor = partial(bare, len(arrays), arrays)
    compare("all weights and gradients of a ResNet-50", partial(histograms, arrays), floor, None, extra, rounds=3)


def histogram_passes(name: str, array: np.ndarray, normal: np.ndarray, target: int) -> None:
    work = through(SummaryWriter, partial(histograms, [array]))
    others = lambda _: normal.max(), partial(without_c, work), partial(in_fast_histogram, array)
    ours, one_pass, in_numpy, theirs = timings(work, *others, rounds=21)
    passes = ours.show(lambda seconds: f"{seconds / one_pass.median:.1f}")
    verdict = against(f"at most {target}", ours.median <= target * one_pass.median)
    row(name, ours.show(), one_pass.show(), passes, verdict, in_numpy.show(), theirs.show())


def large_histograms(rng: np.random.Generator, normal: np.ndarray) -> None:
    columns = "Ours", "One pass: `max` of 10M float32", "Passes", "Target", "Without the C module", "fast-histogram"
    heading("A histogram of 10M values", "Values", *columns)
    with_nans = normal.copy()
    with_nans[rng.integers(normal.size, size=100)] = np.nan
    histogram_passes("float32, normal", normal, normal, 5)
    histogram_passes("float32, ReLU", np.maximum(normal, 0), normal, 5)
    histogram_passes("float16", normal.astype(np.float16), normal, 10)
    histogram_passes("float32 with 100 NaNs", with_nans, normal, 10)
    histogram_passes("float32 near 1e-15", normal * np.float32(1e-15), normal, 10)


def gif_error(gif: bytes, frames: np.ndarray) -> str:
    shown = [np.asarray(frame.convert("RGB"), float) for frame in ImageSequence.Iterator(Image.open(io.BytesIO(gif)))]
    return f"{np.sqrt(np.mean((np.array(shown) - frames) ** 2)):.1f}"


def video_row(name: str, frames: np.ndarray) -> None:
    """tensorboardX needs moviepy for video, so the comparison is with Pillow's default encoder, which runs once."""
    clip = np.ascontiguousarray(frames.transpose(0, 3, 1, 2)[None] / np.float32(255))
    (ours,) = timings(through(SummaryWriter, lambda writer: writer.add_video("video", clip, 0)))
    summary = video.encode("video", clip, "NTCHW", 4, Notices())
    assert summary
    first, *rest = map(Image.fromarray, frames)
    theirs = io.BytesIO()
    seconds = once(lambda _: first.save(theirs, "GIF", save_all=True, append_images=rest))
    errors = (gif_error(gif, frames) for gif in (summary.value[0].image.encoded_image_string, theirs.getvalue()))
    row(name, ours.show(), against("under 0.5 s", ours.median < 0.5), duration(seconds), *errors)


def videos(rng: np.random.Generator) -> None:
    columns = "Ours", "Target", "Pillow", "Our error (RMS, of 255)", "Pillow's error"
    heading("`add_video` of 30 frames of 256×256", "Frames", *columns)
    still = photograph()
    video_row("a pan over a photograph", np.array([still[60 + 3 * t :, 100 + 4 * t :][:256, :256] for t in range(30)]))
    video_row("noise", rng.integers(256, size=(30, 256, 256, 3), dtype=np.uint8))


def refusal(rng: np.random.Generator) -> None:
    heading("Past the size limit", "Work", "Refused after", "Memory")
    noise = np.frombuffer(rng.bytes(3 * 10**8), np.uint8).reshape(3, 10_000, 10_000)

    def refused(writer: Any) -> None:
        with pytest.raises(ValueError, match="limit"):
            images(noise, writer)

    work = through(SummaryWriter, refused)
    row("`add_image` of 10,000×10,000 RGB noise", timings(work, rounds=5)[0].show(), f"{peak_megabytes(work):.0f} MB")


def main() -> None:
    rng = np.random.default_rng(0)
    normal = rng.standard_normal(10**7, np.float32)
    beside_tensorboardx(rng, normal)
    large_histograms(rng, normal)
    videos(rng)
    refusal(rng)
