"""The files that `nnabla.monitor` and `nnabla_cli train` leave behind, as streams of points."""

from __future__ import annotations

import io
import os
import re
from functools import partial
from pathlib import Path
from typing import Callable, Iterator, NamedTuple, Optional, Tuple, Union

from tensorboard.compat.proto.summary_pb2 import Summary

from .._monitors.text_file import COLUMNS, SERIES, TIMER, parse
from .._monitors.timer import timer_scalars
from .._summaries import image

Point = Tuple[str, int, Union[float, Summary.Image]]  # Tag, step and value.
Complain = Callable[[str], None]
LoggedBy = Callable[[str], Optional[str]]  # From a file's stem to the suffix of the family that has its tag.

FOLDER = ""  # A PNG folder has no suffix.
_ENDINGS = {SERIES: " (series)", TIMER: " (timer)", FOLDER: " (images)"}
_REPORT = "monitoring_report.yml"
_PNG = re.compile(r"(\d{6,18})(?:-(\d{3,}))?\.png")
_REPORT_LINE = re.compile(r"(?P<epoch>-?\d{1,18}):|\s+(?P<name>\S.*):\s+(?P<value>\S+)")

_NO_DATA = re.compile(r"^---|(^|\s)#.*")  # YAML's document marker and comments.


class Source(NamedTuple):
    path: str
    run: str  # The directory whose events it belongs in.
    points: Callable[[Complain], Iterator[Point]]


def find(directory: str, files: list[str], is_top: bool, logged_by: LoggedBy) -> Iterator[Source]:
    files = sorted(name for name in files if not name.startswith("._"))  # Those are macOS's metadata.
    for file in files:
        path = os.path.join(directory, file)
        if file == _REPORT:
            yield Source(path, directory, partial(_report, path))
        for suffix in (SERIES, TIMER):
            if file.endswith(suffix):
                name = _text(file[: -len(suffix)]) + _tag_ending(path[: -len(suffix)], suffix, logged_by)
                yield Source(path, directory, partial(_lines, path, name, suffix))
    if pictures := [match for match in map(_PNG.fullmatch, files) if match]:
        name = _text(os.path.basename(os.path.abspath(directory)))
        tile = name + _tag_ending(directory, FOLDER, logged_by)
        run = directory if is_top else os.path.dirname(directory)
        yield Source(directory, run, partial(_pictures, directory, name, tile, pictures))


def _tag_ending(stem: str, suffix: str, logged_by: LoggedBy) -> str:
    """Monitors of different families may share a name, which tags cannot. The one that has it keeps it."""
    sharing = [other for other in _ENDINGS if other == suffix or os.path.exists(stem + other)]
    keeper = logged_by(stem)
    return "" if suffix == (keeper if keeper in sharing else sharing[0]) else _ENDINGS[suffix]


def _lines(path: str, name: str, suffix: str, complain: Complain) -> Iterator[Point]:
    columns = COLUMNS[suffix]
    for number, line in _numbered(path):
        if not (numbers := parse(line, columns)):
            _complain_of(line, f"{path}:{number}", f"{columns} numbers", complain)
        elif suffix == SERIES:
            yield name, int(numbers[0]), numbers[1]
        else:
            for tag, value in timer_scalars(name, *numbers[1:]).items():
                yield tag, int(numbers[0]), value


def _report(path: str, complain: Complain) -> Iterator[Point]:
    """An `epoch:` line, and under it one `name: value` line each."""
    epoch = None
    for number, line in _numbered(path):
        content = _NO_DATA.sub("", line).rstrip()
        match = _REPORT_LINE.fullmatch(content)
        if match and match["epoch"]:
            epoch = int(match["epoch"])
        elif match and epoch is not None and (numbers := parse(f"{epoch} {match['value']}", 2)):
            yield match["name"], epoch, numbers[1]
        elif content:
            _complain_of(line, f"{path}:{number}", "`epoch:`, or `name: number` under it", complain)


def _pictures(
    directory: str, name: str, tile: str, matches: list[re.Match[str]], complain: Complain
) -> Iterator[Point]:
    from PIL import Image

    for match in sorted(matches, key=lambda match: int(match[1])):
        path = Path(directory, match[0])
        try:
            content = path.read_bytes()
            with Image.open(io.BytesIO(content)) as picture:
                picture.verify()
        except (OSError, SyntaxError, Image.DecompressionBombError):  # SyntaxError is Pillow's word for a bad chunk.
            complain(f"{path}: not a whole, readable PNG file")
        else:
            tag = tile if match[2] is None else f"{name}/{int(match[2])}"
            shape = picture.height, picture.width, len(picture.getbands())
            yield tag, int(match[1]), image.summary(tag, shape, content).value[0].image


def _numbered(path: str) -> Iterator[tuple[int, str]]:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        yield from enumerate(file, 1)


def _complain_of(line: str, place: str, expected: str, complain: Complain) -> None:
    if line.strip() and line.endswith("\n"):  # A run that was killed leaves its last line cut short.
        complain(f"{place}: got {line.strip()[:60]!r}; expected {expected}")


def _text(file_name: str) -> str:
    return os.fsencode(file_name).decode("utf-8", "replace")
