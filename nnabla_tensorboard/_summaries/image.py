"""Still images. Pillow is imported on first use, to keep the package's own import short."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any, Sequence

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary

from .._support.notices import Notices
from . import pixels, png

if TYPE_CHECKING:
    from PIL.Image import Image

GRID_COLUMNS = 8


def encode(tag: str, array: np.ndarray, dataformats: str, notices: Notices) -> Summary | None:
    """One image, or a batch as a grid. None when there are no pixels."""
    picture = _picture(tag, array, dataformats, notices)
    return None if picture is None else encode_pixels(tag, picture)


def encode_pixels(tag: str, picture: np.ndarray) -> Summary:
    """`picture` is (H, W, C) uint8."""
    return summary(tag, picture.shape, png.encode(picture))


def encode_with_boxes(
    tag: str,
    array: np.ndarray,
    dataformats: str,
    boxes: np.ndarray,
    labels: Sequence[Any] | None,
    rescale: float,
    notices: Notices,
) -> Summary | None:
    from PIL import ImageDraw

    if boxes.size and (boxes.ndim > 2 or boxes.shape[-1:] != (4,)):
        raise ValueError(f"{tag!r}: got boxes of shape {boxes.shape}; expected (N, 4): xmin, ymin, xmax, ymax")
    boxes = boxes.reshape(-1, 4) * float(rescale)
    if labels is not None and len(labels) != len(boxes):
        raise ValueError(f"{tag!r}: got {len(labels)} labels for {len(boxes)} boxes; expected one each")
    picture = _picture(tag, array, dataformats, notices)
    if picture is None:
        return None
    canvas = to_pillow(picture).convert("RGBA" if picture.shape[2] in (2, 4) else "RGB")
    canvas = canvas.resize((max(1, int(canvas.width * rescale)), max(1, int(canvas.height * rescale))))
    draw = ImageDraw.Draw(canvas)
    for number, box in enumerate(boxes):
        if not np.isfinite(box).all():
            notices.warn_once((tag, "not finite"), f"{tag!r}: boxes with NaN or infinite corners are left out.")
            continue
        corners = np.sort(box.reshape(2, 2).clip(-3, max(canvas.size) + 3), axis=0).ravel().tolist()
        draw.rectangle(corners, outline="red", width=2)
        if labels is not None:
            label = str(labels[number])
            origin = (max(corners[0], 0) + 2, max(corners[1], 0))
            draw.rectangle(draw.textbbox(origin, label), fill="red")
            draw.text(origin, label, fill="white")
    return encode_pixels(tag, np.asarray(canvas))


def render_figures(tag: str, figures: Any, close: bool) -> np.ndarray:
    """One matplotlib figure or a list of them, as (N, H, W, 3), padded with white to one size."""
    from matplotlib import pyplot
    from matplotlib.figure import Figure
    from PIL import Image

    pictures = []
    for figure in figures if isinstance(figures, (list, tuple)) else [figures]:
        if not isinstance(figure, Figure):
            raise TypeError(f"{tag!r}: got {type(figure).__name__}; expected a matplotlib Figure or a list of them")
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi="figure", pil_kwargs={"compress_level": 0})
        pictures.append(np.asarray(Image.open(buffer).convert("RGB")))
        if close:
            pyplot.close(figure)
    height, width = (max((picture.shape[axis] for picture in pictures), default=0) for axis in (0, 1))
    batch = np.full((len(pictures), height, width, 3), 255, np.uint8)
    for cell, picture in zip(batch, pictures):
        cell[: picture.shape[0], : picture.shape[1]] = picture
    return batch


def to_pillow(picture: np.ndarray) -> Image:
    from PIL import Image

    return Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)


def summary(tag: str, shape: Sequence[int], encoded: bytes) -> Summary:
    height, width, channels = shape
    image = Summary.Image(height=height, width=width, colorspace=channels, encoded_image_string=encoded)
    return Summary(value=[Summary.Value(tag=tag, image=image)])


def is_empty(tag: str, array: np.ndarray, notices: Notices) -> bool:
    if not array.size:
        notices.warn_once((tag, "empty"), f"{tag!r}: shape {array.shape} has no pixels; skipped.")
    return not array.size


def _picture(tag: str, array: np.ndarray, dataformats: str, notices: Notices) -> np.ndarray | None:
    if is_empty(tag, array, notices):
        return None
    images = pixels.to_uint8(pixels.arrange(tag, array, dataformats, "NHWC"))
    return images[0] if len(images) == 1 else pixels.grid(images, GRID_COLUMNS)
