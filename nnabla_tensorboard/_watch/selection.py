"""Which of a watched network's parameters and layers get cards."""

from __future__ import annotations

from typing import Collection, Mapping, NamedTuple

import nnabla as nn

from .._graph.model import Node
from .._watchers.layer_probe import usual_layers
from .._watchers.layers import Layers
from .._watchers.parameter_probe import ParameterCards
from .._watchers.select import Selector, matching


class Selection(NamedTuple):
    include: Selector
    exclude: Selector

    def names(self, names: Collection[str]) -> list[str]:
        return matching("watch", names, self.include, self.exclude)

    def layers(self, network: Layers) -> set[Node]:
        by_name = {node.name: node for node in network.of_function.values()}
        nodes = [by_name[name] for name in self.names(by_name)]
        return set(usual_layers(nodes)[0] if self.include is None else nodes)

    def parameters(self, table: Mapping[str, nn.Variable]) -> ParameterCards:
        return ParameterCards({name: table[name] for name in self.names(table)}, self.include is None)
