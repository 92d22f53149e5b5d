"""The passes that lead to an update, and their layers' measurements."""

from __future__ import annotations

from typing import Any, Collection

import nnabla as nn

from .._graph.model import PARAMETER, Node
from .._nnabla.observer import Pass
from .._watchers.layer_probe import LayerProbe, MeasuredLayer
from .._watchers.layers import Layers
from .networks import Networks
from .selection import Selection

# A validation may come before the training pass, and looks the same. Past this many, forward passes go unmeasured.
_MAX_FORWARD_PASSES = 4
_MAX_ROOTS = 4  # A graph that is kept alive keeps its buffers.
_MAX_HASHES = 64


class Passes:
    """Those since the last update. Of several accumulated batches, the first is measured."""

    def __init__(self, networks: Networks) -> None:
        self.probe = LayerProbe()
        self.used = False  # By an update. The next pass begins anew.
        self.due: bool | None = None  # Whether a dynamic graph's functions are measured. None is undecided.
        self.hashes: set[int] = set()  # Of the roots of the backward passes, and of the forward passes just before.
        self._networks = networks
        self._roots: dict[int, nn.Variable] = {}  # Of the first few backward passes.
        self._measured: dict[int, Layers] = {}  # The networks of the backward passes that are measured.
        self._forward: list[int] = []
        self._forward_passes = {True: 0, False: 0}  # Since the last backward pass: of familiar graphs, and of others.

    def note(self, run: Pass) -> None:
        if not run.backward:
            self._forward = [hash(root) for root in run.roots]
            return
        self._forward_passes = {True: 0, False: 0}
        if len(self._roots) < (1 if run.dynamic else _MAX_ROOTS):
            self._roots.setdefault(hash(run.roots[0]), run.roots[0])
        if not run.dynamic and len(self.hashes) < _MAX_HASHES:  # A dynamic graph's address is soon another's.
            self.hashes.update([hash(run.roots[0]), *self._forward])

    def prepare(self, run: Pass, selection: Selection, familiar: bool) -> bool:
        """Get ready to measure a pass's layers. Returns whether there are any.

        A `familiar` graph is one that has led to an update before.
        """
        if not run.trains or (run.backward and hash(run.roots[0]) in self._measured):
            return False
        kept = {function for network in self._measured.values() for function in network.of_function}
        if not run.backward:
            if all(root.parent in kept for root in run.roots):
                return False
            self._forward_passes[familiar] += 1
            # If this graph has run before with no backward pass, that was on other data.
            if any(root.parent in self.probe.layers for root in run.roots):
                self.probe.layers = {f: layer for f, layer in self.probe.layers.items() if f in kept}
            if self._forward_passes[familiar] > _MAX_FORWARD_PASSES:
                return False
        network = self._networks.before_backward(run.roots[0]) if run.backward else self._networks.of(run.roots)
        if _names(network) <= {name for each in self._measured.values() for name in _names(each)}:
            return False  # The same network, built again for the next batch.
        self.probe.add(network, selection.layers(network), kept)
        if run.backward:
            self._measured[hash(run.roots[0])] = network
            for function in network.of_function:  # Whatever a forward pass that we did not see has left.
                self.probe.measure_output(function)
        return True

    def repeated(self, root: nn.Variable) -> Passes:
        """The same again, unmeasured. It holds no graph but `root`'s, since the script may drop the others."""
        passes = Passes(self._networks)
        passes.used, passes.hashes, passes._roots = True, set(self.hashes), {hash(root): root}
        return passes

    def network_of(self, root: nn.Variable) -> Layers:
        return self._networks.of([root])

    def networks(self) -> list[Layers]:
        """Those of the backward passes."""
        return list(self._measured.values()) or [self.network_of(root) for root in self._roots.values()]

    def layers(self, others: Collection[Any]) -> tuple[list[MeasuredLayer], set[str]]:
        """The measured layers, and the names of those whose nearest parameters are among `others`."""
        self.probe.meter.finish()
        layers: dict[str, MeasuredLayer] = {}
        foreign: set[Node] = set()
        for network in self._measured.values():
            for function, node in network.of_function.items():
                weights = [producer.source in others for producer, _ in node.inputs if producer.op == PARAMETER]
                if any(weights or [producer in foreign for producer, _ in node.inputs]):
                    foreign.add(node)
                if layer := self.probe.layers.get(function):
                    layers.setdefault(layer.name, layer)
        return list(layers.values()), {node.name for node in foreign}


def _names(network: Layers) -> set[str]:
    return {node.name for node in network.of_function.values()}
