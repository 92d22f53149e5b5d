"""SummaryWriter: reads the values, has `_summaries` encode them, and appends the result to the run."""

from __future__ import annotations

import os
import time
from typing import Any, Mapping, Sequence

import nnabla as nn
import numpy as np

from .._graph.sources import Source, to_graph_def
from .._nnabla.arrays import read, read_number, read_numbers
from .._nnabla.parameters import Parameters
from .._summaries import audio, embedding, histogram, image, layout, mesh, pr_curve, scalar, text, video
from . import projector, run_setup
from .base import Step, Time, WriterBase
from .scalar_export import Export

_NNABLA_VALUES = (nn.Variable, nn.NdArray)


class SummaryWriter(WriterBase):
    """Writes TensorBoard events, with tensorboardX's methods.

    A value may be a Variable, NdArray, ndarray, list or number. With no `global_step`, a tag counts its own
    steps. An event is in the file when the call returns.
    """

    def add_scalar(
        self, tag: str, scalar_value: Any, global_step: Step = None, walltime: Time = None,
        display_name: str = "", summary_description: str = "",
    ) -> None:  # fmt: skip
        """One point of a curve."""
        value = scalar_value if type(scalar_value) is float else float(read_number(tag, scalar_value))
        if self._scoped or walltime is not None or type(global_step) is not int:
            global_step, walltime = self._stamp(tag, global_step, walltime)
        if display_name or summary_description:
            summary = scalar.encode(tag, value, display_name, summary_description)
            self._output.announce(tag, self._output.write("scalar", tag, summary, global_step, walltime), value)
        else:
            self._output.write_scalar(tag, value, global_step, walltime)

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: Mapping[Any, Any], global_step: Step = None, walltime: Time = None
    ) -> None:
        """Several curves in one chart. Each key becomes the run `<main_tag>/<key>`."""
        values = read_numbers(tag_scalar_dict, f"{main_tag}/")
        given_step, walltime = self._stamp(main_tag, global_step, walltime)
        walltime = time.time() if walltime is None else walltime
        self._output.claim(main_tag, "scalar")
        for name, value in values.items():
            run = self._output.subrun(name)
            step = run.write_quietly(main_tag, value, given_step, walltime)
            if name not in self._exports:
                self._exports[name] = Export(run, main_tag)
            self._exports[name].note((walltime, step, value))
            self._output.announce(name, step, value)

    def export_scalars_to_json(self, path: str | os.PathLike[str]) -> None:
        """Save what `add_scalars` got since the last export, as {run: [[wall time, step, value], ...]}."""
        import json

        curves = {f"{self.logdir}/{name}": export.points() for name, export in self._exports.items()}
        with open(path, "w", encoding="utf-8") as file:
            json.dump(curves, file)
        self._exports.clear()

    def add_hparams(
        self, hparam_dict: Mapping[str, Any], metric_dict: Mapping[str, Any] | None = None,
        name: str | None = None, global_step: Step = None,
    ) -> None:  # fmt: skip
        """This run's row of the HParams page, or with `name`, that of a sub-run."""
        row, metrics = run_setup.read_settings(hparam_dict), read_numbers(metric_dict or {})
        setup = None if name else run_setup.find(self._output.directory)
        self._write_hparams(setup.join(row) if setup else row, metrics, name, global_step)

    def add_histogram(
        self, tag: str, values: Any, global_step: Step = None, bins: Any = "tensorflow",
        walltime: Time = None, max_bins: int | None = None,
    ) -> None:  # fmt: skip
        """By default the buckets follow the data. `bins` may be a count, edges, or a NumPy rule's name."""
        bins = read(tag, bins) if isinstance(bins, _NNABLA_VALUES) else bins
        summary = histogram.encode(tag, read(tag, values), self._output.notices, bins, max_bins)
        self._write("histogram", tag, summary, global_step, walltime)

    def add_histogram_raw(
        self, tag: str, min: Any, max: Any, num: Any, sum: Any, sum_squares: Any,
        bucket_limits: Any, bucket_counts: Any, global_step: Step = None, walltime: Time = None,
    ) -> None:  # fmt: skip
        """A histogram that you have counted. `bucket_limits` are the buckets' right edges."""
        totals = [read_number(tag, total) for total in (min, max, num, sum, sum_squares)]
        limits, counts = read(tag, bucket_limits), read(tag, bucket_counts)
        summary = histogram.encode_raw(tag, totals, limits, counts, self._output.notices)
        self._write("histogram", tag, summary, global_step, walltime)

    def add_image(
        self, tag: str, img_tensor: Any, global_step: Step = None, walltime: Time = None, dataformats: str = "CHW"
    ) -> None:
        """Floats span 0 to 1 and integers 0 to 255. A 2-D array is a grey image."""
        summary = image.encode(tag, read(tag, img_tensor), dataformats, self._output.notices)
        self._write("image", tag, summary, global_step, walltime)

    def add_images(
        self, tag: str, img_tensor: Any, global_step: Step = None, walltime: Time = None, dataformats: str = "NCHW"
    ) -> None:
        """A batch or a list of images, as a grid of eight columns."""
        if isinstance(img_tensor, (list, tuple)) and "N" not in dataformats.upper():
            dataformats = f"N{dataformats}"
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_image_with_boxes(
        self, tag: str, img_tensor: Any, box_tensor: Any, global_step: Step = None, walltime: Time = None,
        dataformats: str = "CHW", labels: Sequence[Any] | None = None, *, rescale: float = 1,
    ) -> None:  # fmt: skip
        """`box_tensor` is (N, 4): xmin, ymin, xmax and ymax, in pixels."""
        picture, boxes = read(tag, img_tensor), read(tag, box_tensor)
        labels = _labels(tag, labels)
        summary = image.encode_with_boxes(tag, picture, dataformats, boxes, labels, rescale, self._output.notices)
        self._write("image", tag, summary, global_step, walltime)

    def add_figure(
        self, tag: str, figure: Any, global_step: Step = None, close: bool = True, walltime: Time = None
    ) -> None:
        """A matplotlib figure, or a list of them as a grid."""
        self.add_image(tag, image.render_figures(tag, figure, close), global_step, walltime, "NHWC")

    def add_video(
        self, tag: str, vid_tensor: Any, global_step: Step = None, fps: float = 4, walltime: Time = None,
        dataformats: str = "NTCHW",
    ) -> None:  # fmt: skip
        """A batch of clips, as an animated GIF on the Images page."""
        summary = video.encode(tag, read(tag, vid_tensor), dataformats, fps, self._output.notices)
        self._write("image", tag, summary, global_step, walltime)

    def add_audio(
        self, tag: str, snd_tensor: Any, global_step: Step = None, sample_rate: int = 44100, walltime: Time = None
    ) -> None:
        """Samples from -1 to 1, or int16, as (frames,) or (frames, channels)."""
        summary = audio.encode(tag, read(tag, snd_tensor), int(sample_rate), self._output.notices)
        self._write("audio", tag, summary, global_step, walltime)

    def add_text(self, tag: str, text_string: str, global_step: Step = None, walltime: Time = None) -> None:
        """Markdown."""
        self._write("text", tag, text.encode(tag, text_string), global_step, walltime)

    def add_graph(
        self, source: Source, *, parameters: Parameters = None, network: str | None = None, tag: str | None = None
    ) -> None:
        """A network, as `to_graph_def` takes it. A run has one default graph, and one more per `tag`."""
        graph_def = to_graph_def(source, parameters=parameters, network=network)
        self._output.write_graph(graph_def, tag, self._stamp("graph", None, None)[1])

    def add_embedding(
        self, mat: Any, metadata: Any = None, label_img: Any = None, global_step: Step = None,
        tag: str = "default", metadata_header: Sequence[str] | None = None,
    ) -> None:  # fmt: skip
        """Points (N, D) for the Projector, each with a label or a row of them, and a (C, H, W) thumbnail."""
        thumbnails = None if label_img is None else read(tag, label_img)
        content = embedding.encode(
            tag, read(tag, mat), _labels(tag, metadata), metadata_header, thumbnails, self._output.notices
        )
        if content is not None:
            projector.store(self._output, tag, self._stamp(tag, global_step, None)[0], content)

    def add_pr_curve(
        self, tag: str, labels: Any, predictions: Any, global_step: Step = None, num_thresholds: int = 127,
        weights: Any = None, walltime: Time = None,
    ) -> None:  # fmt: skip
        """`labels` are 0 or 1, and `predictions` are probabilities."""
        truth, scores, weights = (read(tag, v) for v in (labels, predictions, 1 if weights is None else weights))
        summary = pr_curve.encode(tag, truth, scores, num_thresholds, weights, self._output.notices)
        self._write("PR curve", tag, summary, global_step, walltime)

    def add_pr_curve_raw(
        self, tag: str, true_positive_counts: Any, false_positive_counts: Any, true_negative_counts: Any,
        false_negative_counts: Any, precision: Any, recall: Any, global_step: Step = None,
        num_thresholds: int = 127, weights: Any = None, walltime: Time = None,
    ) -> None:  # fmt: skip
        """A curve that you have counted. The vectors' length is the number of thresholds."""
        counts = (true_positive_counts, false_positive_counts, true_negative_counts, false_negative_counts)
        summary = pr_curve.encode_raw(tag, [read(tag, row) for row in (*counts, precision, recall)])
        self._write("PR curve", tag, summary, global_step, walltime)

    def add_mesh(
        self, tag: str, vertices: Any, colors: Any = None, faces: Any = None,
        config_dict: Mapping[str, Any] | None = None, global_step: Step = None, walltime: Time = None,
    ) -> None:  # fmt: skip
        """Each array is (batch, n, 3). With no `faces`, it is a point cloud."""
        colors, faces = (None if part is None else read(tag, part) for part in (colors, faces))
        summary = mesh.encode(tag, read(tag, vertices), colors, faces, config_dict)
        self._write("mesh", tag, summary, global_step, walltime)

    def add_custom_scalars(self, layout: Mapping[str, Mapping[str, Sequence[Any]]]) -> None:
        """Add charts: {category: {title: ["Multiline", tags] or ["Margin", [value, lower, upper]]}}."""
        self._add_charts(layout)

    def add_custom_scalars_multilinechart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """One chart of several curves."""
        self._add_charts({category: {title: ["Multiline", tags]}})

    def add_custom_scalars_marginchart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """One chart of a curve within a band. `tags` are the value, the lower and the upper bound."""
        self._add_charts({category: {title: ["Margin", tags]}})

    def _add_charts(self, charts: Mapping[str, Mapping[str, Sequence[Any]]]) -> None:
        # TensorBoard shows one layout per run, so each call writes all the charts so far.
        merged = {name: {**self._charts.get(name, {}), **charts.get(name, {})} for name in {**self._charts, **charts}}
        self._write("layout", layout.TAG, layout.encode(merged), 0, None)
        self._charts = merged


def _labels(tag: str, labels: Any) -> Any:
    if not isinstance(labels, _NNABLA_VALUES):
        return labels
    array = read(tag, labels)
    # Class numbers usually live in float Variables, and "7" reads better than "7.0".
    array = array.astype(np.int64) if (array % 1 == 0).all() else array
    return array[:, 0] if array.shape[1:] == (1,) else array
