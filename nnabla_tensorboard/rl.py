"""A writer for nnabla-rl, whose own drops histograms and images."""

from __future__ import annotations

import os
from typing import Any, Mapping

from nnabla_rl.writer import Writer

from ._monitors.monitor import Monitor
from ._nnabla.arrays import read

__all__ = ["TensorBoardWriter"]


class TensorBoardWriter(Writer):
    """Logs what nnabla-rl's hooks give it to `outdir`, each value under its own name. It need not be closed."""

    def __init__(self, outdir: str | os.PathLike[str]) -> None:
        super().__init__()
        self._writer = Monitor(outdir, files=False).writer

    def write_scalar(self, iteration_num: int, scalar: Mapping[str, Any]) -> None:
        """An array counts as its mean, as in nnabla-rl's MonitorWriter."""
        for name, value in scalar.items():
            self._writer.add_scalar(name, read(name, value).mean(), iteration_num)

    def write_histogram(self, iteration_num: int, histogram: Mapping[str, Any]) -> None:
        for name, values in histogram.items():
            self._writer.add_histogram(name, values, iteration_num)

    def write_image(self, iteration_num: int, image: Mapping[str, Any]) -> None:
        """Each is (H, W), (C, H, W) or a rendered frame's (H, W, C), or a batch of the last two."""
        for name, value in image.items():
            array = read(name, value)
            layout = "NHWC" if array.ndim > 2 and array.shape[-3] > 4 else "NCHW"
            self._writer.add_image(name, array, iteration_num, dataformats=layout[-max(array.ndim, 3) :])

    def close(self) -> None:
        """Release the event file."""
        self._writer.close()
