"""MonitorProfile."""

from __future__ import annotations

import contextlib
import time
from typing import Any, ContextManager, Iterator

import numpy as np
from nnabla.ext_utils import import_extension_module

from .._graph import graph_def
from .._graph.model import Node
from .._monitors.scheduled import NOTHING_TO_DO, ScheduledMonitor
from .._nnabla.parameters import Parameters
from .._nnabla.passes import Observer, observing, why_nothing_ran
from .._summaries import graph
from .._writer.base import to_step
from .layers import Layers
from .process_local import ProcessLocal

TABLE_ROWS = 20


class MonitorProfile(ScheduledMonitor):
    """Logs each function's time and output bytes, for the Graphs page's colours and a table of the slowest.

    `outputs` and `parameters` are as in `to_graph_def`.
    """

    _TAG_ENDINGS = "(/slowest layers)?"

    def __init__(
        self, name: str, monitor: Any, outputs: Any, interval: int = 1000, *, parameters: Parameters = None
    ) -> None:
        super().__init__(name, monitor, interval)
        self._parameters = ProcessLocal(parameters)
        self._network = ProcessLocal(Layers(outputs, parameters))
        self._output.claim(name, "graph")

    def capture(self, index: int) -> ContextManager[None]:
        """Put this around your own forward and backward pass."""
        if self._reach(index):
            return self._capture(to_step(self.name, index))
        return NOTHING_TO_DO

    @contextlib.contextmanager
    def _capture(self, index: int) -> Iterator[None]:
        clock = _Clock()
        with observing(clock):
            yield
        network = self._network.value
        if network is None and clock.seconds:
            network = Layers.around(next(iter(clock.seconds)), self._parameters.value)
        timed = {node: f for f, node in network.of_function.items() if f in clock.seconds} if network else {}
        if network and timed:
            seconds = {node: clock.seconds[function] for node, function in timed.items()}
            sizes = {node: clock.output_bytes.get(function, 0) for node, function in timed.items()}
            costs = {node.name: graph.Cost(sum(seconds[node]), sizes[node], node.shapes) for node in timed}
            summary = graph.encode(self.name, graph_def.encode(network.nodes), costs)
            self._output.write("graph", self.name, summary, index, None)
            self._directory.writer.add_text(f"{self.name}/slowest layers", _table(seconds, sizes), index)
        else:
            self._warn("nothing", why_nothing_ran(index, bool(clock.seconds)))


class _Clock(Observer):
    innermost = True

    def __init__(self) -> None:
        self.seconds: dict[Any, list[float]] = {}  # Forward and backward.
        self.output_bytes: dict[Any, int] = {}
        self._start = 0.0

    def before(self, function: Any, backward: bool) -> None:
        _wait_for(function.context)
        self._start = time.perf_counter()

    def after(self, function: Any, backward: bool) -> None:
        _wait_for(function.context)
        elapsed = time.perf_counter() - self._start
        self.seconds.setdefault(function, [0.0, 0.0])[backward] += elapsed
        if not backward:
            self.output_bytes[function] = sum(_bytes(variable.data) for variable in function.outputs)


def _wait_for(context: Any) -> None:
    """A CUDA function returns as soon as its kernels are queued."""
    if context.backend[0].startswith(("cuda", "cudnn")):
        import_extension_module("cuda").synchronize(device_id=context.device_id)


def _bytes(array: Any) -> int:
    try:
        return array.size * np.dtype(array.dtype).itemsize
    except RuntimeError:  # A lazily filled array has no memory yet.
        return 0


def _table(seconds: dict[Node, list[float]], sizes: dict[Node, int]) -> str:
    forward, backward = (sum(pair[side] for pair in seconds.values()) for side in (0, 1))
    rows = [
        f"Forward {forward * 1e3:.2f} ms, backward {backward * 1e3:.2f} ms, in {len(seconds)} functions.\n",
        "| Layer | Forward ms | Backward ms | Share | Output bytes |",
        "|---|---:|---:|---:|---:|",
    ]
    for node in sorted(seconds, key=lambda node: -sum(seconds[node]))[:TABLE_ROWS]:
        there, back = seconds[node]
        share = (there + back) / (forward + backward)
        rows.append(f"| `{node.name}` | {there * 1e3:.3f} | {back * 1e3:.3f} | {share:.0%} | {sizes[node]:,} |")
    return "\n".join(rows)
