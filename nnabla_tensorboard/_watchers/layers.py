"""A live network's functions, under the names that the Graphs page gives them."""

from __future__ import annotations

import functools
from typing import Any, Iterator, Sequence

import nnabla as nn
from tensorboard.compat.proto.graph_pb2 import GraphDef

from .._graph import graph_def
from .._graph.model import PARAMETER, Node, inputs_first
from .._graph.sources import live_nodes
from .._nnabla.links import outputs_of
from .._nnabla.parameters import Parameters


class Layers:
    def __init__(self, outputs: Any, parameters: Parameters) -> None:
        self.nodes = live_nodes(outputs, parameters)
        self.of_function: dict[Any, Node] = {node.source: node for node in self.nodes if node.is_function}

    @classmethod
    def around(cls, roots: Sequence[nn.Variable], parameters: Parameters) -> Layers:
        """The network that a pass is part of, with what follows its roots, for a monitor that was given no outputs."""
        later = inputs_first([root.parent for root in roots], _consumers)
        return cls([outputs_of(each)[0] for each in later if not any(True for _ in _consumers(each))], parameters)

    @property
    def parameters(self) -> list[Node]:
        return [node for node in self.nodes if node.op == PARAMETER]

    @functools.cached_property
    def graph(self) -> GraphDef:
        return graph_def.encode(self.nodes)

    @functools.cached_property
    def channel_axes(self) -> dict[Node, int]:
        """1 or -1 for each node, as the last convolution or pooling before it has it."""
        axes: dict[Node, int] = {}
        for node in self.nodes:
            rank = len(node.shapes[0])
            inherited = [axes[p] for p, port in node.inputs if p.is_function and len(p.shapes[port]) == rank]
            if "channel_last" in node.args:
                axes[node] = -1 if node.args["channel_last"] else 1
            elif inherited and node.op == "Transpose":
                order = list(node.args["axes"])
                axes[node] = -1 if order[-1] % rank == inherited[0] % rank else 1
            elif inherited and node.op != "Affine":
                axes[node] = inherited[0]
            else:
                axes[node] = 1 if rank > 3 else -1
        return axes


def _consumers(function: Any) -> Iterator[Any]:
    return (consumer for variable in outputs_of(function) for consumer in variable.function_references)
