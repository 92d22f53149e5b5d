"""Lets a monitor that refers to a network be copied and pickled, which Variables cannot."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class ProcessLocal(Generic[Value]):
    """A copy shares the value. Another process gets None, and finds its own network."""

    def __init__(self, value: Value | None = None) -> None:
        self.value = value

    def __deepcopy__(self, memo: Any) -> ProcessLocal[Value]:
        return ProcessLocal(self.value)

    def __reduce__(self) -> tuple[Any, ...]:
        return ProcessLocal, ()
