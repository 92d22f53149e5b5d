import io
import os

import ml_dtypes
import nnabla as nn
import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image, ImageSequence
from support import last, logged, picture

from nnabla_tensorboard import SummaryWriter
from nnabla_tensorboard._summaries import image, lettering, png

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RGB = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)


@pytest.fixture
def writer():
    return SummaryWriter("log")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floats_are_clipped_and_nan_is_black(writer, dtype):
    writer.add_image("x", np.array([[-0.1, 1.1, np.nan, 0.5, np.inf, -np.inf]], dtype))
    assert picture("log", "x").tolist() == [[0, 255, 0, 127, 255, 0]]


@pytest.mark.parametrize(
    ("pixels", "said"),
    [
        (np.float32([[0, 255]]), "from 0 to 255, but floats span 0 to 1, and the rest is clipped. Divide by 255"),
        (np.float32([[0, 20]]), "use add_masks"),
        (np.float32([[-1, 1]]), "(x + 1) / 2"),
        (np.int32([[-5, 900]]), "from -5 to 900, but integers span 0 to 255"),
        (np.float32([[np.nan, 1]]), "NaN"),
    ],
)
def test_pixels_out_of_range_get_one_warning_with_the_way_out(writer, warned, pixels, said):
    writer.add_image("rounded", np.float32([[-1e-4, 1.0001]]))
    for _ in range(2):
        writer.add_image("x", pixels)
    (warning,) = warned()
    assert warning.startswith("'x'") and said in warning


def test_bfloat16(writer):
    writer.add_image("x", np.array([[0, 0.5, 1]], ml_dtypes.bfloat16))
    writer.add_scalar("y", ml_dtypes.bfloat16(0.5))
    writer.add_histogram("z", np.arange(4).astype(ml_dtypes.bfloat16))
    assert picture("log", "x").tolist() == [[0, 127, 255]]
    assert (last("log", "y").simple_value, last("log", "z").histo.max) == (0.5, 3)


def test_a_picture_past_the_limits_is_refused_before_it_is_encoded(writer, monkeypatch):
    encoded, encode = [], png.encode
    monkeypatch.setattr(png, "encode", lambda pixels: encoded.append(pixels.size) or encode(pixels))
    monkeypatch.setattr(image, "MAX_BYTES", 2**21)
    noise = np.random.default_rng(0).integers(256, size=(3, 4000, 250), dtype=np.uint8)
    with pytest.raises(ValueError, match=r"'x'.*about 3 MiB, and the limit is 2 MiB"):
        writer.add_image("x", noise)
    with pytest.raises(ValueError, match=r"'x'.*10,000,000,000 pixels, and the limit"):
        writer.add_image("x", np.broadcast_to(0.5, (10**5, 10**5)))
    with pytest.raises(ValueError, match=r"'x'.*pixels, and the limit"):
        writer.add_image_with_boxes("x", np.ones((9, 9)), [], rescale=10**5)
    assert sum(encoded) < noise.size / 10
    noise[:, 1000:] = 0  # As large, but it packs into less than the limit.
    writer.add_image("x", noise)
    assert picture("log", "x").shape == (4000, 250, 3)


def test_each_caption_is_under_its_own_image(writer):
    def cells(captions):
        writer.add_images("x", np.broadcast_to(np.eye(3)[:2, :, None, None], (2, 3, 40, 40)), captions=captions)
        return picture("log", "x")[:, :40], picture("log", "x")[:, -40:]

    red, green = cells(["7", ""])
    assert (red[:40] == (255, 0, 0)).all() and (green[:40] == (0, 255, 0)).all()
    assert red[40:].min() < 128 and green[40:].min() == 255
    assert np.array_equal(cells(nn.Variable.from_numpy_array(np.float32([[7], [8]])))[0], red)
    for captions in (["one"], "ab"):
        with pytest.raises(ValueError, match=r"'x'.*for 2 images; expected a list with one caption each"):
            cells(captions)


def test_long_captions_enlarge_small_images_and_wrap(writer):
    writer.add_images("x", np.zeros((1, 1, 28, 28)), captions=["a long caption " * 1000])
    drawn = picture("log", "x")
    assert drawn.shape[:2] == (140 + 2 + 4 * lettering.LINE, 140) and not drawn[:140].any()


def test_a_character_that_no_font_has_gets_one_warning(writer, warned, monkeypatch):
    monkeypatch.setattr(lettering, "_SYSTEM_FONTS", ["missing.ttf"])
    for caption in ("cat", "猫", "犬\udc83"):
        writer.add_images("x", np.zeros((1, 1, 9, 9)), captions=[caption])
    (warning,) = warned()
    assert "'猫'" in warning and "Noto Sans CJK" in warning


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
