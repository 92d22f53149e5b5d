"""A table for a terminal. One that is too wide goes on below, with its first column repeated."""

from __future__ import annotations

import re
from typing import Mapping, NamedTuple, Sequence

from .._slack.messages import display_width

_LONGEST_CELL = 60
_NUMBER = re.compile(r"-?(nan|inf|\d[\d.]*(e[-+]\d+)?)?")
_BETWEEN_COLUMNS, _BETWEEN_GROUPS = "  ", "   "


class Group(NamedTuple):
    """Columns that stay together, under one title."""

    title: str
    columns: Mapping[str, Sequence[str]]  # The cells under each heading.


def lay_out(first: Group, others: Sequence[Group], width: int) -> list[str]:
    names = _lines(first)
    parts = [names]
    for lines in map(_lines, others):
        if parts[-1] is not names and display_width(parts[-1][0] + _BETWEEN_GROUPS + lines[0]) > width:
            parts.append(names)
        parts[-1] = [_BETWEEN_GROUPS.join(pair) for pair in zip(parts[-1], lines)]
    return [line.rstrip() for part in parts for line in ["", *part[not part[0].strip() :]]][1:]


def _lines(group: Group) -> list[str]:
    """The title, the headings and the rows, all of one width."""
    columns = []
    for heading, cells in group.columns.items():
        texts = [_printable(heading), *_shorten(list(map(_printable, cells)))]
        width = max(map(display_width, texts))
        columns.append([_pad(text, width, right=all(map(_NUMBER.fullmatch, cells))) for text in texts])
    lines = [_printable(group.title), *map(_BETWEEN_COLUMNS.join, zip(*columns))]
    width = max(map(display_width, lines))
    return [_pad(line, width) for line in lines]


def _shorten(cells: list[str]) -> list[str]:
    """Long paths and commands lose the beginning that they share first, so that what differs stays."""
    long = [cell for cell in cells if len(cell) > _LONGEST_CELL]
    shared = next((place for place, column in enumerate(zip(*long)) if len(set(column)) > 1), 10**6)
    short = []
    for cell in cells:
        if cell in long:
            start = min(shared - 10, len(cell) - _LONGEST_CELL + 3)
            cell = f"...{cell[start:]}" if start > 3 else cell
        short.append(cell if len(cell) <= _LONGEST_CELL else f"{cell[: _LONGEST_CELL - 3]}...")
    return short


def _printable(text: str) -> str:
    """A line break or an escape code in a name stays text."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _pad(text: str, width: int, right: bool = False) -> str:
    padding = " " * (width - display_width(text))
    return padding + text if right else text + padding
