"""A script's settings, in whatever it keeps them, as a flat row of hparams with the secrets masked."""

from __future__ import annotations

import argparse
import dataclasses
import math
import numbers
import types
from typing import Any, ClassVar, Iterator, Mapping, Protocol, Union

import numpy as np

from . import masking
from .hparams import Row


class Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


Settings = Union[Mapping[str, Any], argparse.Namespace, types.SimpleNamespace, Dataclass]


def flatten(settings: Any) -> dict[str, Any]:
    """A mapping, a Namespace or a dataclass as one dict, with nested ones under names like `solver.rate`."""
    if _members(settings) is None:
        raise TypeError(f"Got hparams of type {type(settings).__name__}; expected a dict, a Namespace or a dataclass")
    return dict(_leaves(settings, "", ()))


def to_row(settings: Mapping[str, Any]) -> Row:
    """Flat settings as the page can hold them, with the secrets masked."""
    return {
        _valid_text(name): masking.MASK if masking.is_secret(name, value) else _plain(value)
        for name, value in settings.items()
    }


def _members(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, (argparse.Namespace, types.SimpleNamespace)):
        return vars(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def _leaves(group: Any, prefix: str, parents: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    parents = (*parents, group)
    for name, value in (_members(group) or {}).items():
        if not _members(value):
            yield f"{prefix}{name}", value
        elif not any(value is parent for parent in parents):  # Some configuration classes link back to their parent.
            yield from _leaves(value, f"{prefix}{name}.", parents)


def _plain(value: Any) -> bool | float | str:
    """What is not a finite number becomes text, and the same text in every run."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral) and abs(int(value)) > 2**53:
        return str(value)  # A seed must not be rounded.
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    if isinstance(value, (set, frozenset)):
        value = sorted(value, key=str)
    elif isinstance(value, list):
        value = [to_row(flatten(item)) if _members(item) else item for item in value]
    text = getattr(value, "__name__", str(value)) if callable(value) else str(value)
    if text == object.__repr__(value):  # It holds a memory address.
        text = type(value).__name__
    return _valid_text(masking.mask_urls(text))


def _valid_text(text: str) -> str:
    """A path that is not UTF-8 arrives with lone surrogates. As escapes, two such paths still differ."""
    return text.encode("utf-8", "backslashreplace").decode()
