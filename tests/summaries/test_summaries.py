"""Text, audio, PR curves, hparams, embeddings, meshes and layouts."""

import inspect
import io
import re
import wave
from pathlib import Path

import nnabla as nn
import numpy as np
import pandas
import pytest
from google.protobuf import text_format
from support import decode, last, logged, scalars, text
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig
from tensorboard.util.tensor_util import make_ndarray

from nnabla_tensorboard import SlackReport, SummaryWriter


@pytest.fixture
def writer():
    return SummaryWriter("log")


def variable(values):
    return nn.Variable.from_numpy_array(np.array(values, np.float32))


def hparams(directory):
    content = last(directory, "_hparams_/session_start_info").metadata.plugin_data.content
    return {
        k: getattr(v, v.WhichOneof("kind")) for k, v in parse_session_start_info_plugin_data(content).hparams.items()
    }


def embeddings():
    return text_format.Parse(Path("log/projector_config.pbtxt").read_text(), ProjectorConfig()).embeddings


def test_text_is_always_valid_utf8(writer):
    writer.add_text("t", "猫 \udcff")
    assert text("log", "t") == "猫 ?"


def test_audio_is_clipped_with_a_warning(writer, warned):
    writer.add_audio("a", variable([[0, 0.5, 2], [-1, np.nan, 0]]), sample_rate=8000)
    with wave.open(io.BytesIO(last("log", "a").audio.encoded_audio_string)) as file:
        assert (file.getnchannels(), file.getframerate()) == (2, 8000)
        assert np.frombuffer(file.readframes(3), "<i2").tolist() == [0, -32767, 16384, 0, 32767, 0]
    assert len(warned()) == 1


def test_a_pr_curve_counts_at_each_threshold(writer):
    writer.add_pr_curve(
        "pr", variable([1, 1, 0, 0]), variable([1, 0.25, 0.5, 0]), num_thresholds=3, weights=[1, 1, 2, 1]
    )
    tp, fp, tn, fn, precision, recall = make_ndarray(last("log", "pr").tensor).tolist()
    assert (tp, fp, tn, fn, recall) == ([2, 1, 1], [3, 2, 0], [0, 1, 3], [0, 1, 1], [1, 0.5, 0.5])
    assert precision == pytest.approx([0.4, 1 / 3, 1])
    with pytest.raises(ValueError, match="expected probabilities"):
        writer.add_pr_curve("pr", [0, 1], [-3, 4])


def test_hparams_of_any_type_stay_in_their_run(writer):
    given = {"lr": np.float32(0.5), "sizes": [1, 2], "decay": None, "bn": True, "seed": 2**60 + 1, "v": variable([2])}
    writer.add_hparams(given, {"accuracy": variable(0.75)})
    assert hparams("log") == {"lr": 0.5, "sizes": "[1, 2]", "decay": "None", "bn": True, "seed": str(2**60 + 1), "v": 2}
    assert scalars("log", "accuracy") == [(0, 0.75)]
    assert not any(path.is_dir() for path in Path("log").iterdir())


def test_a_second_set_of_hparams_is_not_lost(writer, warned):
    for rate in (1, 1, 2):
        writer.add_hparams({"lr": rate}, {})
    writer.add_hparams({"lr": 3}, {}, name="third")
    assert [hparams(run)["lr"] for run in ("log", "log/hparams-2", "log/third")] == [1, 2, 3]
    assert len(warned()) == 1


def test_embedding_labels_stay_aligned_and_thumbnails_may_be_oblong(writer):
    writer.add_embedding(variable(np.eye(3)), ["a\nb", "", "c\td"], np.ones((3, 3, 32, 10)), tag="../e")
    (entry,) = embeddings()
    assert Path("log").resolve() in Path("log", entry.tensor_path).resolve().parents
    assert np.loadtxt(Path("log", entry.tensor_path)).tolist() == np.eye(3).tolist()
    assert Path("log", entry.metadata_path).read_text().splitlines() == ["a b", "(blank)", "c d"]
    sprite = decode(Path("log", entry.sprite.image_path).read_bytes())
    assert sprite.shape == (64, 64, 4) and sprite[:32, :32, 3].sum() == 32 * 10 * 255


def test_embeddings_accumulate_and_only_several_columns_have_a_header(writer):
    writer.add_embedding(np.eye(2), variable([[7], [8]]), metadata_header=["digit"])
    writer.add_embedding(np.eye(2), [[7, "a"], [8, "b"]], metadata_header=["digit", "letter"])
    first, second = (Path("log", entry.metadata_path).read_text() for entry in embeddings())
    assert (first, second) == ("7\n8\n", "digit\tletter\n7\ta\n8\tb\n")
    with pytest.raises(ValueError, match="1 labels for 2 points"):
        writer.add_embedding(np.eye(2), ["a"])


def test_a_data_frame_gives_labels_and_their_header(writer):
    frame = pandas.DataFrame({"digit": [7, 8], "score": [0.5, 1.0]}, index=[5, 3])
    for metadata in (frame, frame[["digit"]], frame["digit"]):
        writer.add_embedding(np.eye(2), metadata)
    labels = [Path("log", entry.metadata_path).read_text() for entry in embeddings()]
    assert labels == ["digit\tscore\n7\t0.5\n8\t1.0\n", "7\n8\n", "7\n8\n"]


def test_a_sprite_shrinks_to_the_projectors_limit(writer, monkeypatch):
    monkeypatch.setattr("nnabla_tensorboard._summaries.embedding.MAX_SPRITE_PIXELS", 30)
    writer.add_embedding(np.eye(9), label_img=np.ones((9, 1, 64, 64)))
    assert list(embeddings()[0].sprite.single_image_dim) == [10, 10]


def test_a_mesh_and_faces_that_do_not_fit(writer):
    writer.add_mesh("m", variable(np.eye(3)), np.eye(3), variable([[0, 1, 2]]))
    assert set(logged("log")) == {"m_VERTEX", "m_FACE", "m_COLOR"}
    assert make_ndarray(last("log", "m_COLOR").tensor).max() == 255
    with pytest.raises(ValueError, match="indices from 0 to 2"):
        writer.add_mesh("m", np.eye(3), faces=[[0, 1, 3]])


def test_charts_accumulate_and_match_their_tags_exactly(writer):
    writer.add_custom_scalars_multilinechart(["f(x)"], title="one")
    writer.add_custom_scalars_marginchart(["a", "b", "c"], title="two")
    one, two = Layout.FromString(last("log", "custom_scalars__config__").tensor.string_val[0]).category[0].chart
    assert [bool(re.match(one.multiline.tag[0], tag)) for tag in ("f(x)", "f(x)2", "fx")] == [True, False, False]
    assert two.margin.series[0].upper == "c"


def test_the_directory_has_pytorchs_names_too():
    for writer in (SummaryWriter(Path("log")), SummaryWriter(log_dir="log")):
        assert writer.log_dir == writer.get_logdir() == writer.logdir == "log"
    default = SummaryWriter(comment="-trial")
    assert default.log_dir.endswith("-trial") and Path(default.get_logdir()).parent == Path("runs")


METHODS = [getattr(SummaryWriter, name) for name in dir(SummaryWriter) if name.startswith(("add_", "export_"))]


@pytest.mark.parametrize("method", [*METHODS, SlackReport.post], ids=lambda method: method.__name__)
def test_help_explains_each_argument_and_gives_it_a_type(method):
    arguments = inspect.getdoc(method).partition("Args:")[2]
    for name, parameter in list(inspect.signature(method).parameters.items())[1:]:
        assert re.search(rf"\b{name}[,:]", arguments) and parameter.annotation != "Any", name
