"""What a video's frames look like once they are a GIF."""

import io

import numpy as np
import pytest
from matplotlib import cbook
from PIL import Image, ImageSequence
from support import last

from nnabla_tensorboard import SummaryWriter

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PHOTOGRAPH = np.asarray(Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))[::3, ::3]
Y, X = np.mgrid[0:1:128j, 0:1:160j]
PICTURES = {
    "photograph": PHOTOGRAPH,
    "dark photograph": PHOTOGRAPH // 4,
    "noise": np.random.default_rng(0).integers(256, size=(80, 90, 3)),
    "gentle gradients": np.dstack([X * Y, Y, np.hypot(X, Y) / 1.5]) * 255,
    "waves": np.dstack(np.sin([9 * X + 5 * Y, 14 * np.hypot(X, Y), 20 * X * Y])) * 127 + 128,
}


def shown(frames):
    """(T, H, W, C) uint8 frames, as RGB after `add_video`."""
    with SummaryWriter("log") as writer:
        writer.add_video("video", np.array(frames, np.uint8), dataformats="THWC")
    gif = Image.open(io.BytesIO(last("log", "video").image.encoded_image_string))
    return np.array([np.asarray(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(gif)])


@pytest.mark.parametrize("name", PICTURES)
def test_frames_are_truer_than_with_pillows_palette(name):
    picture = PICTURES[name].astype(np.uint8)
    frames = [picture, 255 - picture]  # Each needs a palette of its own.
    for frame, ours in zip(frames, shown(frames)):
        pillows = np.asarray(Image.fromarray(frame).quantize(256).convert("RGB"), int)
        assert np.mean((ours - frame) ** 2) < np.mean((pillows - frame) ** 2)
        assert np.abs(ours - frame).max() <= 45


@pytest.mark.parametrize("colours", [1, 2, 255, 256])
def test_up_to_256_colours_are_kept_exactly(colours):
    rng = np.random.default_rng(colours)
    frames = np.zeros((3, 200, 200), int)
    frames[:, 7:9, :128] = np.arange(256).reshape(2, -1) % colours  # Most colours are a single pixel.
    frames = np.array([rng.integers(256, size=(colours, 3))[frame] for frame in frames])
    assert np.array_equal(shown(frames), frames)


def test_a_marker_of_one_pixel_keeps_its_colour():
    frames = np.array([PHOTOGRAPH] * 5)
    marker = np.arange(5), 50, np.arange(5) * 9
    frames[marker] = 0, 255, 0
    assert np.abs(shown(frames)[marker] - (0, 255, 0)).max() <= 16


def test_a_smooth_part_gets_finer_colours_than_a_rough_one():
    sky = PICTURES["gentle gradients"].astype(np.uint8)
    rough = np.random.default_rng(0).permutation(sky.reshape(-1, 3)).reshape(sky.shape)[..., ::-1]
    picture = np.vstack([sky, rough])
    smooth_error, rough_error = ((shown([picture])[0] - picture) ** 2).reshape(2, -1).mean(axis=1)
    assert smooth_error < rough_error / 2


@pytest.mark.parametrize("shape", [(1, 1), (1, 257), (257, 1), (17, 17)])
def test_tiny_frames(shape):
    frames = np.random.default_rng(0).integers(256, size=(2, *shape, 3))
    assert np.abs(shown(frames) - frames).mean() < 3


@pytest.mark.parametrize("channels", [1, 2, 4])
def test_grey_stays_grey_and_alpha_is_dropped(channels):
    frames = np.random.default_rng(0).integers(256, size=(2, 8, 9, channels))
    assert (shown(frames) == frames[..., : 3 if channels == 4 else 1]).all()


@pytest.mark.parametrize("shape", [(1, 2, 3, 1, 70_000), (4, 2, 3, 40_000, 1), (1, 2, 3, 20_000, 20_000)])
def test_frames_past_the_limit_are_refused(shape):
    with pytest.raises(ValueError, match=r"'video'.* limit is"):
        SummaryWriter("log").add_video("video", np.broadcast_to(np.uint8(0), shape))


def test_clipping_is_told_once(warned):
    writer = SummaryWriter("log")
    for step in range(2):
        writer.add_video("video", np.linspace(-1, 1, 96).reshape(1, 2, 3, 4, 4), step)
    (warning,) = warned()
    assert "clipped" in warning
