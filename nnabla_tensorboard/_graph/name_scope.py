"""name_scope, and how a function remembers it.

A Function cannot be patched and keeps no tags, but it keeps its context. NNabla passes over a backend that
it does not know, and leaves it out of saved files, so the scope travels as the context's last backend.
"""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import nnabla as nn
from nnabla.core.graph_def import current_graph_builder

from .._nnabla.parameters import plain_name
from .model import Group, Path, split

_MARK = "name_scope:"


def name_scope(name: str) -> contextlib._GeneratorContextManager[None]:
    """Draw the functions made in this block, or in this decorated function, inside the box `name`.

    It nests, and it changes no parameter's name and no result.
    """
    if not isinstance(name, str):
        raise TypeError(f"Got {type(name).__name__}; expected the scope's name, as in name_scope('encoder')")
    return _marked_context(name)


def groups_of(backend: tuple[str, ...]) -> tuple[Group, ...]:
    """The scopes around a function with this `context.backend`, outermost first."""
    marks = (entry[len(_MARK) :].split(":") for entry in backend if entry.startswith(_MARK))
    return tuple((split(_decode(where)), part) for where, name in marks for part in split(_decode(name)))


@contextlib.contextmanager
def _marked_context(name: str) -> Iterator[None]:
    context = nn.get_current_context()
    mark = f"{_MARK}{_encode('/'.join(_parameter_path()))}:{_encode(name)}"
    with nn.context_scope(nn.Context([*context.backend, mark], context.array_class, context.device_id)):
        yield


def _parameter_path() -> Path:
    """Where a parameter made now would go. NNabla keeps the current scope, but not its name."""
    for module in current_graph_builder().stack[-1:]:
        path = _find_current(module.parameter_scope) if isinstance(module, nn.Module) else None
        if path is not None:
            return split(plain_name(module.get_path_name()))[1:] + path
    return _find_current(nn.parameter.root_scope) or ()


def _find_current(scope: dict[str, Any]) -> Path | None:
    if scope is nn.parameter.current_scope:
        return ()
    for name in reversed(scope):  # It is nearly always the newest.
        path = _find_current(scope[name]) if isinstance(scope[name], dict) else None
        if path is not None:
            return (name, *path)
    return None


def _encode(text: str) -> str:
    # In hex, because NNabla looks for words such as "cuda" and "half" anywhere in the backends.
    return text.encode("utf-8", "replace").hex()


def _decode(text: str) -> str:
    return bytes.fromhex(text).decode()
