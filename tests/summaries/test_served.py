"""What TensorBoard serves for our files, beside what it serves for tensorboardX's on the same calls."""

import io
import urllib.parse
import wave

import numpy as np
import pytest
import tensorboardX
from matplotlib.figure import Figure
from PIL import Image
from server import LOADERS, tensorboard
from support import decode
from test_histograms import DATA

from nnabla_tensorboard import SummaryWriter

SHAPES = ["normal", "relu", "heavy tails", "outlier", "narrow"]


def make_calls(writer):
    rng = np.random.default_rng(0)
    for step in range(3):
        writer.add_scalar("scalar", step / 3, step)
        writer.add_scalars("group", {"a": step}, step)
    writer.add_image("image", rng.random((3, 8, 9)), 1)
    writer.add_images("images", rng.random((10, 3, 8, 9)), 1)
    writer.add_image_with_boxes("boxes", np.zeros((3, 40, 40)), np.array([[10, 10, 30, 30]]), 1)
    figure = Figure((2, 1))
    figure.subplots().plot([1, 3, 2])
    writer.add_figure("figure", figure, 1)
    writer.add_histogram("histogram", rng.normal(size=1000), 1, bins=10)
    writer.add_histogram_raw("raw", 0, 3, 6, 9, 20, [1, 2, 3], [1, 2, 3], 1)
    writer.add_text("text", "**bold** <b>", 1)
    writer.add_pr_curve("curve", rng.integers(2, size=100), rng.random(100), 1)
    writer.add_pr_curve_raw("raw curve", *rng.random((6, 5)), 1, num_thresholds=5)
    writer.add_embedding(rng.random((4, 3)), list("abcd"), global_step=1)
    writer.add_mesh("mesh", rng.random((1, 3, 3)), np.full((1, 3, 3), 200), np.array([[[0, 1, 2]]]), global_step=1)
    writer.add_custom_scalars_multilinechart(["scalar"], "category", "title")
    writer.add_hparams({"rate": 0.1, "net": "lenet"}, {"score": 2}, name="trial")


@pytest.fixture(scope="module", params=LOADERS)
def board(request, tmp_path_factory):
    top = tmp_path_factory.mktemp("served")
    with tensorboardX.SummaryWriter(str(top / "theirs")) as writer:
        make_calls(writer)
    with SummaryWriter(top / "ours") as writer:
        make_calls(writer)
        # tensorboardX needs soundfile and moviepy for these.
        writer.add_audio("audio", [0, 0.5, -1], 1, 8000)
        writer.add_video("video", np.linspace(0, 1, 5).reshape(1, 5, 1, 1, 1) * np.ones((3, 4, 6)), 1)
        for shape in SHAPES:
            writer.add_histogram(shape, DATA[shape](np.random.default_rng(0), 100_000), 1)
    with tensorboard(top, request.param) as board:
        yield board


def both(fetch):
    return fetch("ours"), fetch("theirs")


def test_scalars(board):
    ours, theirs = both(lambda run: (board.scalars("scalar", run), board.scalars("group", f"{run}/group/a")))
    assert ours == theirs and len(ours[0]) == len(ours[1]) == 3


@pytest.mark.parametrize("tag", ["image", "images", "figure"])
def test_images(board, tag):
    np.testing.assert_array_equal(*both(lambda run: decode(board.images(tag, run)[1])))


def test_boxes_are_in_the_same_place(board):
    ours, theirs = both(lambda run: np.argwhere(decode(board.images("boxes", run)[1])[..., 0]))
    np.testing.assert_allclose([ours.min(0), ours.max(0)], [theirs.min(0), theirs.max(0)], atol=1)


@pytest.mark.parametrize("tag", ["histogram", "raw"])
def test_histograms(board, tag):
    ours, theirs = both(lambda run: board.get("plugin/histograms/histograms", run=run, tag=tag)[0][2])
    np.testing.assert_allclose(ours, [bucket for bucket in theirs if bucket[2]])


@pytest.mark.parametrize("shape", SHAPES)
def test_the_distributions_page_gets_true_quantiles(board, shape):
    ((_, _, points),) = board.get("plugin/distributions/distributions", run="ours", tag=shape)
    basis, served = np.array(points).T
    true = np.quantile(DATA[shape](np.random.default_rng(0), 100_000), basis / 10_000)
    assert np.abs(served - true).max() <= 0.01 * (true[-2] - true[1])


def test_text(board):
    tags = {"ours": "text", "theirs": "text/text_summary"}
    ours, theirs = both(lambda run: board.get("plugin/text/text", run=run, tag=tags[run])[0]["text"])
    assert f"<td>{ours}</td>" in theirs and "<strong>bold</strong>" in ours  # tensorboardX's has a table around it.


@pytest.mark.parametrize("tag", ["curve", "raw curve"])
def test_pr_curves(board, tag):
    ours, theirs = both(lambda run: board.get("plugin/pr_curves/pr_curves", run=run, tag=tag)[run][0])
    for key in ours.keys() - {"wall_time"}:
        np.testing.assert_allclose(ours[key], theirs[key], rtol=1e-6)


def test_embeddings(board):
    for route in ("tensor", "metadata"):
        ours, theirs = both(lambda run: board.raw(f"plugin/projector/{route}", run=run, name="default:00001"))  # noqa: B023
        assert ours == theirs != b""


def test_meshes(board):
    for part in ("VERTEX", "FACE", "COLOR"):
        query = {"tag": "mesh", "content_type": part, "step": 1}
        ours, theirs = both(lambda run: board.raw("plugin/mesh/data", run=run, **query))  # noqa: B023
        assert ours == theirs != b""


def test_custom_scalars(board):
    (category,) = board.get("plugin/custom_scalars/layout")["category"]
    pattern = category["chart"][0]["multiline"]["tag"][0]
    ours, theirs = both(lambda run: board.get("plugin/custom_scalars/scalars", run=run, tag=pattern)["tag_to_events"])
    assert [point[1:] for point in ours["scalar"]] == [point[1:] for point in theirs["scalar"]]


def test_hparams(board):
    request = '{"allowedStatuses": ["STATUS_UNKNOWN", "STATUS_SUCCESS"], "sliceSize": 9}'
    groups = board.get("plugin/hparams/session_groups", request=request)["sessionGroups"]
    sessions = {each["name"]: (group["hparams"], each) for group in groups for each in group["sessions"]}
    ours, theirs = both(
        lambda run: (sessions[f"{run}/trial"][0], sessions[f"{run}/trial"][1]["metricValues"][0]["value"])
    )
    assert ours == theirs == ({"rate": 0.1, "net": "lenet"}, 2)


def test_audio_and_video(board):
    (entry,) = board.get("plugin/audio/audio", run="ours", tag="audio")
    content = board.raw("plugin/audio/individualAudio", **dict(urllib.parse.parse_qsl(entry["query"])))
    with wave.open(io.BytesIO(content)) as sound:
        np.testing.assert_allclose(np.frombuffer(sound.readframes(9), "<i2") / 32767, [0, 0.5, -1], atol=1e-4)
        assert sound.getframerate() == 8000
    video = Image.open(io.BytesIO(board.images("video", "ours")[1]))
    assert (video.format, video.n_frames, video.size) == ("GIF", 5, (6, 4))
