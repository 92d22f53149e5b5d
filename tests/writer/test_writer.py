"""SummaryWriter's steps, tags and directories."""

import inspect
import json
import platform
import re
from pathlib import Path

import numpy as np
import pytest
import tensorboardX
from support import event_files, events, logged, scalars, slow_crc32c, steps
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.tensorflow_stub import pywrap_tensorflow

from nnabla_tensorboard import SummaryWriter

OUT_OF_SCOPE = {"add_graph", "add_graph_deprecated", "add_onnx_graph", "add_openvino_graph"}
METHODS = [name for name in vars(tensorboardX.SummaryWriter) if name.startswith("add_") and name not in OUT_OF_SCOPE]


@pytest.mark.parametrize("name", [*METHODS, "__init__", "export_scalars_to_json", "use_metadata"])
def test_tensorboardx_signatures(name):
    def positional(writer):
        parameters = inspect.signature(getattr(writer, name)).parameters.values()
        return [p for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD and p.name != "comet_config"]

    theirs, ours = positional(tensorboardX.SummaryWriter), positional(SummaryWriter)
    assert [p.name for p in ours] == [p.name for p in theirs]
    assert all(mine.default == p.default for mine, p in zip(ours, theirs) if p.default is not p.empty)


def test_tensorboards_own_reader_and_checksum_take_the_file_before_any_flush(monkeypatch):
    writer = SummaryWriter("log")
    writer.add_scalar("損失 (平均)", 0.5, 3, walltime=12.0)
    monkeypatch.setattr(pywrap_tensorflow, "crc32c", slow_crc32c)
    version, event = LegacyEventFileLoader(str(event_files("log")[0])).Load()
    assert version.file_version == "brain.Event:2"
    assert (event.step, event.wall_time, event.summary.value[0].tag) == (3, 12, "損失 (平均)")


def test_with_no_step_each_tag_counts_its_own():
    writer = SummaryWriter("log")
    for step in (None, None, 10, None):
        writer.add_scalar("a", 1, step)
        writer.add_text("b", "x")
    assert (steps("log", "a"), steps("log", "b")) == ([0, 1, 10, 11], [0, 1, 2, 3])


def test_one_tag_holds_one_kind():
    writer = SummaryWriter("log")
    writer.add_scalar("x", 1)
    with pytest.raises(ValueError, match="'x' already holds scalar data"):
        SummaryWriter("log").add_histogram("x", [1])
    assert steps("log", "x") == [0]


@pytest.mark.parametrize("options", [{"global_step": 2**63}, {"global_step": np.nan}, {"walltime": np.nan}])
def test_a_bad_step_or_time_is_refused_and_the_file_goes_on(options):
    writer = SummaryWriter("log")
    with pytest.raises(ValueError):
        writer.add_scalar("x", 1.0, **options)
    writer.add_scalar("x", 2.0, 5)
    assert scalars("log", "x") == [(5, 2)]


def test_nan_infinity_and_huge_scalars_are_kept():
    writer = SummaryWriter("log")
    for value in (np.nan, -np.inf, 1e300):
        writer.add_scalar("x", value)
    np.testing.assert_equal(scalars("log", "x"), [(0, np.nan), (1, -np.inf), (2, np.inf)])


@pytest.mark.parametrize("step", [0, 127, 128, 2**31, 2**63 - 1, -1, -(2**63)])
def test_any_step_and_tag_length_reads_back(step):
    tags = ["", "x", "é" * 60, "y" * 20_000]
    writer = SummaryWriter("log")
    for tag in tags:
        writer.add_scalar(tag, 0.0, step, walltime=0.25)
    written = [(e.step, e.wall_time, *((v.tag, v.WhichOneof("value")) for v in e.summary.value)) for e in events("log")]
    assert written == [(step, 0.25, (tag, "simple_value")) for tag in tags]


def test_use_metadata_nests_and_gives_way():
    writer = SummaryWriter("log")
    with writer.use_metadata(global_step=5, walltime=1.0):
        with writer.use_metadata(global_step=6):
            writer.add_text("a", "x")
        writer.add_scalar("b", 1)
        writer.add_scalar("c", 1, 7)
    writer.add_scalar("d", 1)
    assert [(e.step, e.wall_time == 1) for e in events("log")] == [(6, True), (5, True), (7, True), (0, False)]


def test_the_default_directory_and_the_suffix():
    writer = SummaryWriter(comment="-lr 0.1", filename_suffix=".mine")
    writer.add_scalar("x", 1)
    assert re.fullmatch(rf"runs.\w{{3}}\d\d_\d\d-\d\d-\d\d_{re.escape(platform.node())}-lr 0.1", writer.logdir)
    assert event_files(writer.logdir)[0].suffix == ".mine"
    assert SummaryWriter(log_dir=Path("other")).logdir == "other"


@pytest.mark.parametrize("on_disk", [True, False])
def test_add_scalars_and_their_export(on_disk):
    writer = SummaryWriter("log", write_to_disk=on_disk)
    for step in range(2):
        writer.add_scalars("loss", {"train": step, "test": 0.5}, step, walltime=9.0)
    writer.export_scalars_to_json("all.json")
    assert json.loads(Path("all.json").read_text()) == {
        "log/loss/train": [[9, 0, 0], [9, 1, 1]],
        "log/loss/test": [[9, 0, 0.5], [9, 1, 0.5]],
    }
    assert steps("log/loss/test", "loss") == [0, 1] * on_disk


def test_an_export_has_this_writers_points_only():
    mine, other = SummaryWriter("log"), SummaryWriter("log")
    mine.add_scalars("loss", {"a": 1}, 0, walltime=9.0)
    other.add_scalars("loss", {"a": 2}, 1)
    mine.export_scalars_to_json("mine.json")
    assert json.loads(Path("mine.json").read_text()) == {"log/loss/a": [[9, 0, 1]]}


def test_write_to_disk_false_checks_and_writes_nothing():
    with SummaryWriter("log", write_to_disk=False) as writer:
        writer.add_embedding(np.eye(2))
        writer.add_hparams({"a": 1}, {"b": 2}, name="trial")
        with pytest.raises(TypeError):
            writer.add_scalar("x", "high")
    assert not list(Path().iterdir())


def test_a_record_too_large_to_serve_is_refused():
    writer = SummaryWriter("log")
    with pytest.raises(ValueError, match=r"'x'.*limit is 255 MiB"):
        writer.add_text("x", "a" * 2**28)
    assert not logged("log")
