"""Our monitors and NNabla's, side by side."""

import importlib
import inspect
import itertools
import sys
import types
from pathlib import Path
from unittest import mock

import nnabla as nn
import numpy as np
import pytest
from nnabla import monitor as stock
from support import decode, logged, picture, python, scalars, script, steps

import nnabla_tensorboard
from nnabla_tensorboard import monitor as ours

CLASSES = ["Monitor", "MonitorSeries", "MonitorTimeElapsed", "MonitorImage", "MonitorImageTile"]


def drive(module, seed):
    rng = np.random.default_rng(seed)
    monitor = module.Monitor("log")

    def options():
        return {"interval": int(rng.integers(1, 7)), "verbose": bool(rng.random() < 0.8)}

    series, timer = (
        module.MonitorSeries("a loss", monitor, **options()),
        module.MonitorTimeElapsed("t", monitor, **options()),
    )
    shape = (*rng.integers(1, 4, rng.integers(3)), int(rng.integers(1, 6)), *rng.integers(5, 9, 2))
    methods = [None, None, lambda x: np.clip(x / 200, 0, 1), lambda x: x.astype(np.uint8)]
    normalize = methods[rng.integers(3 if shape[-3] == 2 else 4)]  # Stock fails on two channels of uint8.
    pictures = [
        getattr(module, kind)(
            kind[7:] + " s", monitor, num_images=int(rng.integers(1, 6)), normalize_method=normalize, **options()
        )
        for kind in CLASSES[3:]
    ]
    dtype = [np.float32, np.float64, np.uint8][rng.integers(3)]
    wrap = [np.asarray, nn.NdArray.from_numpy_array, nn.Variable.from_numpy_array][
        rng.integers(3) * (dtype != np.float64)
    ]
    number = [float, int, np.float32, np.float64, np.array, lambda x: np.float32([x, 1]), lambda x: [x, 2]][
        rng.integers(7)
    ]
    for index in np.cumsum([rng.integers(2), *rng.integers(1, 3, 20)]).tolist():
        series.add(index, number(rng.normal() * 10.0 ** rng.integers(-6, 7)))
        timer.add(index)
        for each in pictures:
            each.add(index, wrap((rng.random(shape) * 200).astype(dtype)))


def outcome(module, seed, caplog, monkeypatch):
    home = Path(module.__name__).resolve()
    home.mkdir()
    with monkeypatch.context() as patch:
        patch.chdir(home)
        patch.setattr(stock, "time", types.SimpleNamespace(time=itertools.count(1000, 0.37).__next__))
        caplog.clear()
        drive(module, seed)
    files = {path.relative_to(home): path for path in home.rglob("*") if path.is_file() and "tfevents" not in path.name}
    contents = {
        name: decode(p.read_bytes()).tolist() if p.suffix == ".png" else p.read_bytes() for name, p in files.items()
    }
    return [record.getMessage() for record in caplog.records], contents


@pytest.mark.parametrize("seed", range(60))
def test_same_lines_text_and_pixels(seed, caplog, monkeypatch):
    lines, files = outcome(stock, seed, caplog, monkeypatch)
    assert len(files) > 2
    assert outcome(ours, seed, caplog, monkeypatch) == (lines, files)

    log = Path(ours.__name__, "log")
    written = np.loadtxt(log / "a-loss.series.txt", ndmin=2)
    np.testing.assert_allclose(scalars(log, "a loss")[: len(written)], written, rtol=1e-5)
    for tag, values in logged(log).items():
        for step, value in values if tag.startswith("Image") else ():
            name = f"Image-s/{step:06d}-{int(tag[-1]):03d}.png" if "/" in tag else f"ImageTile-s/{step:06d}.png"
            assert decode(value.image.encoded_image_string).tolist() == files.pop(Path("log", name))
    assert not any(name.suffix == ".png" for name in files)


@pytest.mark.parametrize("name", CLASSES)
def test_same_signature_and_a_subclass(name):
    theirs, mine = (list(inspect.signature(getattr(m, name)).parameters.values()) for m in (stock, ours))
    assert [(p.name, p.default) for p in theirs] == [(p.name, p.default) for p in mine if p.kind != p.KEYWORD_ONLY]
    assert issubclass(getattr(ours, name), getattr(stock, name))


def test_every_public_name_is_offered():
    assert {name for name in vars(stock) if not name.startswith("_")} <= set(vars(ours))
    assert all(getattr(ours, name) is getattr(nnabla_tensorboard, name) for name in nnabla_tensorboard.__all__)
    assert ours.MonitorScalar is ours.MonitorSeries and ours.tile_images is stock.tile_images


def test_ours_and_stock_mix():
    ours.MonitorSeries("a", stock.Monitor("log")).add(0, 1.0)
    stock.MonitorSeries("b", ours.Monitor("log")).add(0, 2.0)
    assert scalars("log", "a") == [(0, 1.0)]
    assert Path("log/b.series.txt").read_text() == "0 2\n"


def test_a_subclass_with_its_own_add():
    class Dump(ours.MonitorImage):
        def add(self, index, var):
            np.save(Path(self.save_dir, "dump"), self.normalize_method(var[: self.num_images]))
            super().add(index, var)

    monitor = ours.Monitor("log")
    Dump("x y", monitor, num_images=1).add(0, np.arange(8.0).reshape(2, 1, 2, 2))
    assert np.load(Path(monitor._save_path, "x-y/dump.npy")).max() == 1
    assert picture("log", "x y/0").tolist() == [[0, 85], [170, 255]]


def test_autolog_sees_our_monitors(monkeypatch):
    mlflow = mock.MagicMock()
    for name in ("mlflow", "mlflow.utils", "mlflow.utils.autologging_utils"):
        monkeypatch.setitem(sys.modules, name, mlflow)
    for name in CLASSES[1:]:
        monkeypatch.setattr(getattr(stock, name), "add", getattr(stock, name).add)  # To be put back afterwards.
    importlib.import_module("nnabla.autolog").autolog()
    series = ours.MonitorSeries("loss", ours.Monitor("log"), interval=2)
    for index, value in enumerate([1.0, 2.0]):
        series.add(index, value)
    assert steps("log", "loss") == [1]
    assert any(1.5 in call.args for call in mlflow.mock_calls)
    for kind, file in ((ours.MonitorImage, "000000-000.png"), (ours.MonitorImageTile, "000000.png")):
        kind("digits", ours.Monitor("log"), interval=1).add(0, np.eye(2).reshape(1, 1, 2, 2))
        uploaded = Path(mlflow.log_artifact.call_args.args[0])
        assert uploaded == Path("log/digits", file) and decode(uploaded.read_bytes())[0, :2].tolist() == [255, 0]


def test_nnabla_cli_plots_our_files():
    ours.Monitor("log").report(0, {"loss": 1})
    ours.Monitor("log").report(1, {"loss": 2})
    python(script("from nnabla.utils.cli.cli import main; main()"), "plot_series", "-o", "a.png", "log/loss.series.txt")
    assert decode(Path("a.png").read_bytes()).std() > 0
