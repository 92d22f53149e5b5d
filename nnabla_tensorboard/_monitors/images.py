"""MonitorImage and MonitorImageTile.

Each picture is encoded once, for its event and its file. The stock `add` would spend most of a second on importing
SciPy, and with OpenCV installed, it leaves a cut-off file on a full disk and says nothing.
"""

from __future__ import annotations

import contextlib
import copy
import math
import os
from functools import cached_property
from pathlib import Path
from typing import Any, Callable

import numpy as np
from nnabla import monitor as stock
from nnabla.logger import logger

from .._nnabla.arrays import read
from .._summaries import image, pixels
from .._writer.base import to_step
from .scheduled import ScheduledMonitor


class MonitorImage(ScheduledMonitor, stock.MonitorImage):
    """Logs the first `num_images` of a batch, to `<name>/<index>-<k>.png` and as the tags `<name>/<k>`.

    It is due at index 0 and at the end of each `interval`. `normalize_method` maps an (N, C, H, W) array to
    0 to 1; by default, the batch's own range is stretched. `channel_last` takes (N, ..., H, W, C).
    """

    _TAG_ENDINGS = r"/\d+"
    _FILE, _WHERE = "{index:06d}-{k:03d}.png", "are written to {folder}{index:06d}-*.png"
    channel_last = False

    def __init__(
        self,
        name: str,
        monitor: Any,
        interval: int = 1000,
        verbose: bool = True,
        num_images: int = 16,
        normalize_method: Callable[[np.ndarray], Any] | None = None,
        *,
        channel_last: bool = False,
    ) -> None:
        super().__init__(name, monitor, interval)
        self.verbose = verbose
        self.num_images = num_images
        self.normalize_method = self.default_normalize_method if normalize_method is None else normalize_method
        self.channel_last = channel_last
        if self._directory.files and not self._directory.rank:
            self._directory.make_directory(self.save_dir)

    @cached_property
    def save_dir(self) -> str:
        """Made when asked for, since subclasses write to it on any rank."""
        path = self._directory.file(self.name)
        self._directory.make_directory(path)
        return path

    def default_normalize_method(self, x: np.ndarray) -> np.ndarray:
        """Stretch the finite values over 0 to 1. A constant batch is black."""
        x = x if x.dtype.kind == "f" else x.astype(np.float64)
        finite = x[np.isfinite(x)]
        low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
        with np.errstate(all="ignore"):
            if math.isinf(high - low):
                x, low, high = x / 2, low / 2, high / 2
            return (x - low) / (high - low or 1)

    def add(self, index: int, var: Any) -> None:
        """`var` is (N, ..., C, H, W). Two channels get a full blue one; of four or more, three are shown."""
        if "_directory" not in vars(
            self
        ):  # A subclass has set the stock attributes itself, and has no Monitor of ours.
            return super().add(index, var)
        if not self._owner.begun:
            self._owner = self._output.own(self._tag(), self._TAG_ENDINGS)
        if self._reach(index):
            batch = self._pixels(read(self.name, var))
            if batch is not None:
                self._write(index, batch)

    def _tag(self) -> str:
        return self.name

    def _pictures(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        return {f"{self.name}/{k}": picture for k, picture in enumerate(batch.transpose(0, 2, 3, 1))}

    def _pixels(self, array: np.ndarray) -> np.ndarray | None:
        """(N, 1 or 3, H, W) uint8."""
        name, notices = self.name, self._output.notices
        if array.ndim < 3:
            layout = "H, W, C" if self.channel_last else "C, H, W"
            raise ValueError(f"{name!r}: got shape {array.shape}; expected (N, ..., {layout})")
        if image.is_empty(name, array, notices) or self.num_images < 1:
            return None
        batch = array.reshape(-1, *array.shape[-3:])[: self.num_images]
        if self.channel_last:
            batch = batch.transpose(0, 3, 1, 2)
        elif batch.shape[1] > 4 and batch.shape[3] in (1, 3, 4):
            notices.warn_once(
                (name, "layout"),
                f"{name!r}: shape {array.shape} is read as {batch.shape[1]} channels of thin strips. "
                "If the channels are on the last axis, pass channel_last=True.",
            )
        batch = read(name, self.normalize_method(batch.copy()))
        if batch.ndim != 4:
            raise ValueError(f"{name!r}: normalize_method gave shape {batch.shape}; expected (N, C, H, W)")
        with np.errstate(over="ignore"):  # Stock rounds to float32 first, and the pixels must agree.
            batch = pixels.to_uint8(batch[:, :3].astype(np.float32 if batch.dtype.kind == "f" else batch.dtype))
        if batch.shape[1] == 2:
            batch = np.concatenate((batch, np.full_like(batch[:, :1], 255)), axis=1)
        return batch

    def _write(self, index: int, batch: np.ndarray) -> None:
        log, step = self._directory, to_step(self.name, index)
        if log.files:
            log.make_directory(self.save_dir)
        for k, (tag, picture) in enumerate(self._pictures(batch).items()):
            summary = image.encode_pixels(tag, np.atleast_3d(picture))
            log.output.write("image", tag, summary, step, None)
            if log.files:
                self._save(self._FILE.format(index=step, k=k), summary.value[0].image.encoded_image_string)
        where = f"is written to {log.path}"
        if log.files:
            where = self._WHERE.format(folder=os.path.join(self.save_dir, ""), index=step)
            self._show_to_wrappers(step, batch)
        if self.verbose:
            logger.info(f"iter={index} {{{self.name}}} {where}.")

    def _save(self, name: str, content: bytes) -> None:
        path = Path(self.save_dir, name)
        try:
            path.write_bytes(content)
        except OSError as error:
            self._output.notices.write_failed(str(path), error)
            with contextlib.suppress(OSError):
                path.unlink()

    def _show_to_wrappers(self, index: int, batch: np.ndarray) -> None:
        """`nnabla.autolog` replaces the stock `add`, and a user's other base class may override it."""
        if getattr(super().add, "__globals__", None) is not vars(stock):
            as_is = copy.copy(self)
            as_is.normalize_method, as_is.verbose = np.asarray, False
            try:
                super(MonitorImage, as_is).add(index, batch)
            except OSError as error:
                self._output.notices.write_failed(os.fspath(self.save_dir), error)


class MonitorImageTile(MonitorImage, stock.MonitorImageTile):
    """As MonitorImage, but the batch is one picture: `<name>/<index>.png`, and the tag `<name>`."""

    _TAG_ENDINGS = ""
    _FILE, _WHERE = "{index:06d}.png", "is written to {folder}{index:06d}.png"

    def _tag(self) -> str:
        return self._output.shared_tag(self.name, "images")

    def _pictures(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        return {self._tag(): stock.tile_images(batch)}
