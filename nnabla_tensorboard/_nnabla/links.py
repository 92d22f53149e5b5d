"""A function's inputs and outputs. Always get them here: `function.inputs` and `function.outputs` can spoil a training.

NNabla makes new Variable objects at each access. Under auto_forward, when the last such object of an array dies,
NNabla frees the array, unless that one Variable is needed by the backward pass. But a Reshape's input shares its array
with its output, and so does an unlinked Variable with its origin. A glance at the one frees what the other needs, and
the gradients come out as garbage.
"""

from __future__ import annotations

from typing import Any

import nnabla as nn


def inputs_of(function: Any) -> list[nn.Variable]:
    return [each if each.parent is None else _harmless(each) for each in function.inputs]  # Leaves are never freed.


def outputs_of(function: Any) -> list[nn.Variable]:
    return [_harmless(each) for each in function.outputs]


def _harmless(variable: nn.Variable) -> nn.Variable:
    """`info` belongs to this object alone, and dies after it. So the array's last object is a leaf."""
    variable.info = variable.get_unlinked_variable()
    return variable
