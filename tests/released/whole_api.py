"""A program over the whole API of format version 1. It must keep running, unedited, in every release.

    python whole_api.py DIRECTORY FIRST LAST VALUE

It trains from FIRST to LAST - 1, and its curves have the height VALUE.
"""

import os
import sys
import tempfile
from pathlib import Path

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import nnabla.solvers as S
import numpy as np
from matplotlib.figure import Figure

import nnabla_tensorboard as tb
import nnabla_tensorboard.monitor as M
from nnabla_tensorboard.rl import TensorBoardWriter


def every_summary(writer, step, value, loss):
    rng = np.random.default_rng(0)
    picture = np.full((3, 8, 8), value / 4)
    writer.add_scalar(tag="scalar", scalar_value=value, global_step=step, walltime=None)
    writer.add_scalar("described", value, step, None, display_name="Described", summary_description="A *curve*.")
    writer.add_scalars(main_tag="group", tag_scalar_dict={"a": value, "b": -value}, global_step=step, walltime=None)
    writer.add_histogram(tag="values", values=[0, value], global_step=step, bins=2, walltime=None, max_bins=2)
    writer.add_histogram_raw(
        tag="raw", min=0, max=2, num=3, sum=3, sum_squares=5, bucket_limits=[1, 2], bucket_counts=[1, 2],
        global_step=step, walltime=None,
    )  # fmt: skip
    writer.add_image(tag="picture", img_tensor=picture, global_step=step, walltime=None, dataformats="CHW")
    writer.add_images(tag="pictures", img_tensor=picture[None], global_step=step, walltime=None, dataformats="NCHW")
    writer.add_image_with_boxes(
        tag="boxes", img_tensor=picture, box_tensor=[[1, 1, 6, 6]], global_step=step, walltime=None,
        dataformats="CHW", labels=["a"], rescale=2,
    )  # fmt: skip
    writer.add_figure(tag="figure", figure=Figure((0.2, 0.2)), global_step=step, close=True, walltime=None)
    writer.add_video(
        tag="video", vid_tensor=picture[None, None], global_step=step, fps=2, walltime=None, dataformats="NTCHW"
    )
    writer.add_audio(tag="sound", snd_tensor=[0, 0.5], global_step=step, sample_rate=8000, walltime=None)
    writer.add_text(tag="note", text_string=f"height {value:g}", global_step=step, walltime=None)
    writer.add_embedding(
        mat=np.eye(2) * value, metadata=[["a", 1], ["b", 2]], label_img=np.ones((2, 1, 2, 2)), global_step=step,
        tag="points", metadata_header=["letter", "number"],
    )  # fmt: skip
    writer.add_pr_curve(
        tag="curve", labels=[0, 1], predictions=[0.2, 0.7], global_step=step, num_thresholds=3, weights=None,
        walltime=None,
    )  # fmt: skip
    writer.add_pr_curve_raw("raw curve", *rng.random((6, 3)), global_step=step, num_thresholds=3, weights=None)
    writer.add_mesh(
        tag="mesh", vertices=np.eye(3), colors=np.eye(3), faces=[[0, 1, 2]], config_dict={}, global_step=step,
        walltime=None,
    )  # fmt: skip
    with writer.use_metadata(global_step=step, walltime=1e9):
        writer.add_scalar("stamped", loss)


def main(directory, first, last, value):
    nn.seed(0)
    x = nn.Variable.from_numpy_array(np.linspace(-1, 1, 32, dtype=np.float32).reshape(2, 1, 4, 4)).apply(name="x")
    with tb.name_scope("features"):
        h = F.relu(PF.convolution(x, 2, (3, 3), name="conv"))
    loss = F.mean(PF.affine(h, 1, name="fc") ** 2).apply(persistent=True)
    solver = S.Sgd(0.01)
    solver.set_parameters(nn.get_parameters())

    monitor = tb.Monitor(save_path=directory, purge_step=first or None, rank=0, files=True)
    series = tb.MonitorSeries(name="Training loss", monitor=monitor, interval=1, verbose=False)
    means = M.MonitorScalar("means", monitor, interval=5)
    timer = tb.MonitorTimeElapsed(name="time", monitor=monitor, interval=5, verbose=False)
    options = {"monitor": monitor, "interval": 10, "verbose": False, "num_images": 1, "normalize_method": None}
    images = [
        tb.MonitorImage(name="input", channel_last=False, **options),
        tb.MonitorImageTile(name="tile", channel_last=False, **options),
    ]
    histogram = tb.MonitorHistogram(name="histogram", monitor=monitor, interval=10, verbose=False)
    parameters = tb.MonitorParameters(
        name="parameters", monitor=monitor, interval=10, parameters=None, include="conv", exclude="*/b",
        channel_last=None,
    )  # fmt: skip
    activations = tb.MonitorActivations(
        name="activations", monitor=monitor, outputs=loss, interval=10, parameters=None, include=None, exclude=None,
        check_finite=True,
    )  # fmt: skip
    dynamic = tb.MonitorActivations("dynamic", monitor, interval=10)
    profile = tb.MonitorProfile(name="profile", monitor=monitor, outputs=loss, interval=10, parameters=None)
    assert activations.layers == ["features/conv/ReLU"] and os.fspath(monitor.save_path) == directory
    if "SLACK_WEBHOOK_URL" in os.environ:
        report = tb.SlackReport(monitor=monitor, entries=["means"], url=None, every=60, username="a", channel="b")
        report.post(text="Training begins.")

    writer = monitor.writer
    writer.add_graph(source=loss, parameters=None, network=None, tag=None)
    writer.add_graph(h, tag="features")
    writer.add_hparams(hparam_dict={"rate": 0.01, "net": "small"}, metric_dict=None, name=None, global_step=None)
    writer.add_custom_scalars(layout={"all": {"both": ["Multiline", ["scalar", "means"]]}})
    writer.add_custom_scalars_multilinechart(tags=["scalar"], category="all", title="one")
    writer.add_custom_scalars_marginchart(tags=["scalar", "means", "means"], category="all", title="band")
    for index in range(first, last):
        solver.zero_grad()
        with activations.capture(index=index), profile.capture(index=index):
            loss.forward()
            loss.backward()
        parameters.add(index=index)
        solver.update()
        series.add(index=index, value=value)
        means.add(index, value)
        timer.add(index=index)
        for each in (*images, histogram):
            each.add(index=index, var=x)
        dynamic.add(index=index, outputs=loss)
        monitor.report(index=index, values={"reported": value})
        if index % 10 == 0:
            every_summary(writer, index, value, loss)
    with tempfile.TemporaryDirectory() as scratch:
        writer.export_scalars_to_json(path=Path(scratch, "scalars.json"))
    monitor.flush()
    monitor.close()

    with tb.SummaryWriter(
        logdir=None, comment="", purge_step=None, max_queue=10, flush_secs=120, filename_suffix=".mine",
        write_to_disk=True, log_dir=Path(directory, "search"),
    ) as other:  # fmt: skip
        other.add_hparams({"value": value}, {"score": value}, name=f"from {first}")
        other.flush()
    agent = TensorBoardWriter(outdir=Path(directory, "rl"))
    agent.write_scalar(first, {"reward": value})
    agent.write_histogram(first, {"returns": [0, value]})
    agent.write_image(first, {"frame": np.zeros((1, 2, 2))})
    agent.close()

    assert tb.to_graph_def(source=loss, parameters=None, network=None).node and tb.__version__
    assert tb.tile_images(x.d).ndim == 2 and callable(tb.plot_series) and callable(tb.plot_time_elapsed)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
