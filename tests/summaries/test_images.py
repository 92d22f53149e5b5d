import io
import os

import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image, ImageSequence
from support import last, logged, picture

from nnabla_tensorboard import SummaryWriter

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RGB = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)


@pytest.fixture
def writer():
    return SummaryWriter("log")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floats_are_clipped_and_nan_is_black(writer, dtype):
    writer.add_image("x", np.array([[-0.1, 1.1, np.nan, 0.5, np.inf, -np.inf]], dtype))
    assert picture("log", "x").tolist() == [[0, 255, 0, 127, 255, 0]]


@pytest.mark.parametrize("layout", ["HWC", "CHW", "WHC", "chw"])
def test_any_layout(writer, layout):
    writer.add_image("x", RGB.transpose(["HWC".index(axis) for axis in layout.upper()]), dataformats=layout)
    assert picture("log", "x").tolist() == RGB.tolist()


@pytest.mark.parametrize("layout", ["CHW", "HWC", "NCHW", "HW"])
def test_two_axes_are_grey_whatever_dataformats_says(writer, layout):
    writer.add_image("x", RGB[..., 0], dataformats=layout)
    assert picture("log", "x").tolist() == RGB[..., 0].tolist()


def test_a_uint8_batch_goes_through_the_grid_unchanged(writer):
    writer.add_images("x", np.stack([RGB] * 9), dataformats="NHWC")
    writer.add_images("list", [RGB] * 9, dataformats="HWC")
    grid = picture("log", "x")
    assert grid.shape == (12, 64, 3) and grid[6:, :8].tolist() == RGB.tolist()
    assert picture("log", "list").tolist() == grid.tolist()


def test_the_wrong_layout_names_the_shape_and_the_option(writer):
    with pytest.raises(ValueError, match=r"'x'.*\(6, 8, 3\).*dataformats='HWC'"):
        writer.add_image("x", RGB)
    with pytest.raises(ValueError, match=r"\(1, 6, 8, 3\).*dataformats"):
        writer.add_image("x", RGB[None])


def test_an_empty_image_is_skipped(writer, warned):
    writer.add_images("x", np.zeros((0, 3, 4, 4)))
    assert not logged("log") and len(warned()) == 1


def test_boxes(writer):
    canvas = np.zeros((1, 40, 40))
    writer.add_image_with_boxes("x", canvas, [[30, 35, 5, 5], [0, 0, np.nan, 1]], labels=["猫", "b"])
    drawn = picture("log", "x")
    assert drawn[35, 20].tolist() == [255, 0, 0] and not drawn[28, 20].any() and not canvas.any()
    with pytest.raises(ValueError, match="1 labels for 2 boxes"):
        writer.add_image_with_boxes("x", canvas, np.ones((2, 4)), labels=["a"])


def test_figures_are_drawn_and_closed(writer):
    figures = [pyplot.figure(figsize=(width, 1), dpi=50, facecolor="red") for width in (1, 2)]
    writer.add_figure("x", figures)
    assert picture("log", "x").shape == (50, 200, 3) and picture("log", "x")[0, 0].tolist() == [255, 0, 0]
    assert not pyplot.get_fignums()


def test_a_video_is_an_animated_gif(writer):
    writer.add_video("x", np.linspace(0, 1, 3).reshape(1, 3, 1, 1, 1) * np.ones((4, 3, 3, 5, 6)), fps=10)
    gif = Image.open(io.BytesIO(last("log", "x").image.encoded_image_string))
    assert (gif.size, gif.info["duration"]) == ((12, 10), 100)
    assert [frame.convert("L").getpixel((0, 0)) for frame in ImageSequence.Iterator(gif)] == [0, 127, 255]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("size", [(1, 1), (3, 200), (300, 1), (260, 131)])
def test_every_kind_of_picture_comes_back_exactly(size, channels):
    noise = np.random.default_rng(0).integers(256, size=(*size, channels), dtype=np.uint8)
    ramp = np.indices(noise.shape).sum(axis=0)
    for pixels in (
        noise,
        noise // 128 * 255,
        ramp.astype(np.uint8),
        (np.sin(ramp / 9) * 99 + 99).astype(np.uint8) + noise // 99,
    ):
        SummaryWriter("log").add_image("x", pixels, dataformats="HWC")
        assert (picture("log", "x").reshape(pixels.shape) == pixels).all()


def test_pngs_are_about_as_small_as_pillows(writer):
    y, x = np.mgrid[0:1:512j, 0:1:512j]
    pixels = (np.dstack([x * y, y, np.hypot(x, y) / 1.5]) * 255).astype(np.uint8)
    writer.add_image("x", pixels, dataformats="HWC")
    Image.fromarray(pixels).save("pillow.png")
    assert len(last("log", "x").image.encoded_image_string) < 1.1 * os.path.getsize("pillow.png")


@pytest.mark.parametrize("repeats", [[2, 2, 2, 2, 2, 2], [3, 1, 1, 4, 1, 2], [9, 0, 0, 0, 0, 0]])
def test_repeated_rows_come_back_exactly(writer, repeats):
    enlarged = RGB.repeat(repeats, axis=0)
    writer.add_image("x", enlarged, dataformats="HWC")
    assert np.array_equal(picture("log", "x"), enlarged)
