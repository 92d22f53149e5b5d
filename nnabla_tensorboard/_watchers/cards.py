"""Shows what the probes have measured: TensorBoard's cards for some layers, and the NNabla tab's record of all."""

from __future__ import annotations

import math
from typing import Iterable, Sequence

import numpy as np
from tensorboard.compat.proto.summary_pb2 import HistogramProto

from .._graph.model import PARAMETER
from .._monitors.directory import MonitorDirectory
from .._summaries import layer_records
from .._summaries.layer_records import Description, Measures
from .layer_probe import MeasuredLayer
from .maps import activation_picture, filter_picture
from .meter import Reading
from .parameter_probe import MeasuredParameter
from .tags import ActivationTags, ParameterTags


class Cards:
    """One monitor's, at one step."""

    def __init__(self, name: str, directory: MonitorDirectory, step: int) -> None:
        self._name, self._step = name, step
        self._output, self._writer = directory.output, directory.writer

    def show_layers(self, layers: Sequence[MeasuredLayer]) -> None:
        rows = []
        for layer in layers:
            pictured = layer.has_cards and layer.output and layer.output.histogram
            picture = ActivationTags.MAPS.of(self._name, layer.name) if pictured else ""
            rows.append((Description(layer.name, layer.op, layer.shape, layer.parameters, picture), layer.measures()))
            if layer.has_cards:
                self.show_picture(layer)
                self._histogram(ActivationTags.VALUES.of(self._name, layer.name), layer.output)
                self._detail(ActivationTags.DEAD.of(self._name, layer.name), rows[-1][1].dead)
                self._histogram(
                    ActivationTags.GRADIENT.of(self._name, layer.name), layer.gradient, layer.gradient_factor
                )
        self._records(ActivationTags.RECORDS.of(self._name), rows)

    def show_picture(self, layer: MeasuredLayer) -> None:
        """It lets go of the pixels, and shows nothing the second time."""
        if layer.output and layer.output.crop is not None:
            picture, layer.output.crop = activation_picture(layer.output.crop, layer.channel_axis), None
            self._writer.add_image(ActivationTags.MAPS.of(self._name, layer.name), picture, self._step, None, "HWC")

    def show_parameters(self, parameters: Sequence[MeasuredParameter]) -> None:
        rows = []
        for each in parameters:
            picture = ""
            if each.filter_axis and each.weights.crop is not None:
                picture = ParameterTags.FILTERS.of(self._name, each.name)
                pixels = filter_picture(each.weights.crop, each.filter_axis)
                self._writer.add_image(picture, pixels, self._step, None, "HWC")
            rows.append((Description(each.name, PARAMETER, each.shape, (), picture), each.measures()))
            if each.has_cards:
                self._histogram(ParameterTags.WEIGHTS.of(self._name, each.name), each.weights)
                self._histogram(ParameterTags.GRADIENT.of(self._name, each.name), each.gradient, each.gradient_factor)
                self._detail(ParameterTags.NORM.of(self._name, each.name), each.gradient_norm)
                self._detail(ParameterTags.UPDATE_RATIO.of(self._name, each.name), each.update_ratio)
        self._records(ParameterTags.RECORDS.of(self._name), rows)

    def show_total_norm(self, parameters: Iterable[MeasuredParameter]) -> None:
        if norms := [each.gradient_norm for each in parameters if each.gradient_norm is not None]:
            self._output.write_scalar(ParameterTags.TOTAL_NORM.of(self._name), math.hypot(*norms), self._step)

    def _records(self, tag: str, rows: Sequence[tuple[Description, Measures]]) -> None:
        if rows:
            self._output.write(layer_records.KIND, tag, layer_records.encode(tag, rows), self._step)

    def _detail(self, tag: str, value: float | None) -> None:
        if value is not None:
            self._output.write_scalar(tag, value, self._step, detail=True)

    def _histogram(self, tag: str, reading: Reading | None, factor: float = 1.0) -> None:
        if reading and reading.statistics.non_finite:
            self._output.notices.warn_once(
                (self._name, "not finite"),  # Once for the monitor: a NaN soon reaches every layer.
                f"{tag!r}: {reading.statistics.non_finite} values are NaN or infinite. Histograms leave them out.",
            )
        if reading and reading.histogram:
            value = reading.histogram.value[0]
            value.tag = tag
            if factor != 1:
                _scale(value.histo, factor)
            self._output.write("histogram", tag, reading.histogram, self._step)


def _scale(histo: HistogramProto, factor: float) -> None:
    edges, counts = np.multiply([histo.min, *histo.bucket_limit[:-1], histo.max], factor), list(histo.bucket)
    if factor < 0:
        edges, counts = edges[::-1], counts[::-1]
    histo.min, histo.max, histo.bucket_limit[:], histo.bucket[:] = edges[0], edges[-1], edges[1:], counts
    histo.sum *= factor
    histo.sum_squares *= factor**2
