"""Live Variables as a graph. It reads shapes and links, and never an array."""

from __future__ import annotations

from functools import lru_cache
from operator import attrgetter
from typing import Any, Iterable, Mapping

import nnabla as nn

from .._nnabla.links import inputs_of, outputs_of
from .._nnabla.parameters import Parameters, parameter_names
from .model import INPUT, PARAMETER, Group, Node, device_name, inputs_first, output_node
from .name_scope import groups_of

_shape = attrgetter("shape")


def read_variables(source: Any, parameters: Parameters) -> list[Node]:
    outputs = named_outputs(source)
    nodes: dict[Any, Node] = {}  # By Function, or by Variable for the leaves.
    links: dict[Any, tuple[list[Any], list[nn.Variable]]] = {}  # NNabla builds new objects at every access.

    def makers_of_inputs(item: Any) -> Iterable[Any]:
        if isinstance(item, nn.Variable):
            return ()
        variables = inputs_of(item)
        makers = list(map(_maker, variables))
        links[item] = makers, variables
        return makers

    def producer(maker: Any, variable: nn.Variable) -> tuple[Node, int]:
        node = nodes[maker]
        return node, outputs_of(maker).index(variable) if len(node.shapes) > 1 else 0

    for item in inputs_first((_maker(variable) for _, variable in outputs), makers_of_inputs):
        if isinstance(item, nn.Variable):
            nodes[item] = Node(INPUT, item.name, [item.shape], source=item)
        else:
            info, context, results = item.info, item.context, outputs_of(item)
            device, groups = _device_and_groups(tuple(context.backend), context.device_id)
            label = results[0].name if len(results) == 1 else ""
            inputs = list(map(producer, *links.pop(item)))
            nodes[item] = Node(info.type_name, label, map(_shape, results), inputs, info.args, device, groups, item)
    _name_parameters([node for node in nodes.values() if node.op == INPUT], parameters)
    return [*nodes.values(), *(output_node(name, *producer(_maker(variable), variable)) for name, variable in outputs)]


def leaves_of(outputs: Iterable[nn.Variable]) -> list[nn.Variable]:
    """The inputs and parameters, in the network's order."""
    items = inputs_first(
        map(_maker, outputs), lambda item: () if isinstance(item, nn.Variable) else map(_maker, inputs_of(item))
    )
    return [item for item in items if isinstance(item, nn.Variable)]


def named_outputs(source: Any) -> list[tuple[str, nn.Variable]]:
    if isinstance(source, Mapping):
        outputs = [(str(name), variable) for name, variable in source.items()]
    else:
        outputs = [("", variable) for variable in (source if isinstance(source, (list, tuple)) else [source])]
    if not outputs:
        raise ValueError(f"Got an empty {type(source).__name__}; expected at least one Variable")
    for _, variable in outputs:
        if not isinstance(variable, nn.Variable):
            raise TypeError(
                f"Got {type(variable).__name__}; expected the network's output: a Variable, or a list or dict "
                "of them. A graph can also come from a .nnp or .nntxt path, or a ProtoGraph."
            )
    return list(dict.fromkeys((name or variable.name, variable) for name, variable in outputs))


def _maker(variable: nn.Variable) -> Any:
    """The Function that makes a Variable, or the leaf itself."""
    function = variable.parent
    return variable if function is None else function


@lru_cache(maxsize=1024)
def _device_and_groups(backend: tuple[str, ...], device_id: str) -> tuple[str, tuple[Group, ...]]:
    return device_name(backend, device_id), groups_of(backend)


def _name_parameters(leaves: list[Node], parameters: Parameters) -> None:
    names = parameter_names([leaf.source for leaf in leaves], parameters)
    for leaf in leaves:
        if leaf.source in names:
            leaf.op, leaf.label = PARAMETER, names[leaf.source]
