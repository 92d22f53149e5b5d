"""The `parameters=` argument, as a dict."""

from __future__ import annotations

from typing import Mapping, Optional, Union

import nnabla as nn

Parameters = Optional[Union[Mapping[str, nn.Variable], nn.Module]]


def named_parameters(parameters: Parameters) -> dict[str, nn.Variable]:
    """By default the current scope's, trainable or not. A Module's `@` marks are dropped."""
    if parameters is None:
        parameters = nn.get_parameters(grad_only=False)
    elif isinstance(parameters, nn.Module):
        parameters = parameters.get_parameters(grad_only=False)
    if not isinstance(parameters, Mapping) or not all(isinstance(v, nn.Variable) for v in parameters.values()):
        raise TypeError(
            f"Got parameters={type(parameters).__name__}; expected an nn.Module, or a dict of names and Variables"
        )
    return {plain_name(str(name)): variable for name, variable in parameters.items()}


def plain_name(name: str) -> str:
    return f"/{name}".replace("/@", "/")[1:]
