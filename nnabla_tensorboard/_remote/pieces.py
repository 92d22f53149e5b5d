"""How a file that grows is kept in a store that cannot append: as pieces, of which only the last is sent again.

The first piece has the file's name. The others add their offset to it, as in `loss.series.txt.from-000000004096`, so
they sort in order. A piece of an event file ends with a whole record and begins with a copy of the file's first
record, which makes it an event file that TensorBoard can read.
"""

from __future__ import annotations

import posixpath
import re
import struct
import zlib
from typing import BinaryIO, Dict, Mapping

from .._events.records import FRAME_BYTES, frame
from .store import CHUNK_BYTES, Object

FULL_BYTES = 2**20  # A piece of this size is never sent again.

Pieces = Dict[int, Object]  # By their offsets.

_TEXT = (".txt", ".log", ".csv", ".jsonl", "monitoring_report.yml")
_PIECE = re.compile(r"(.*)\.from-(\d{12})", re.DOTALL)
_LENGTH = struct.Struct("<Q")
_FILLER, _LONG_FILLER = b"\x78\x00", b"\x78\x80\x00"  # A field that an Event does not have, with the value 0.


def is_events(name: str) -> bool:
    return ".tfevents." in posixpath.basename(name)


def is_log(name: str) -> bool:
    """Whether it is a file that grows at its end."""
    return is_events(name) or name.endswith(_TEXT)


def piece_name(name: str, offset: int) -> str:
    return f"{name}.from-{offset:012d}" if offset else name


def by_file(objects: Mapping[str, Object]) -> dict[str, Pieces]:
    files: dict[str, Pieces] = {}
    for name in sorted(objects):
        match = _PIECE.fullmatch(name)
        file, offset = (match[1], int(match[2])) if match and is_log(match[1]) else (name, 0)
        files.setdefault(file, {})[offset] = objects[name]
    return files


def total_size(pieces: Pieces) -> int:
    return sum(piece.size for piece in pieces.values())


def fingerprint(name: str, file: BinaryIO, size: int) -> int:
    """Of the first `size` bytes. It tells a file that has grown from one that has been rewritten."""
    # Records hold their wall times, so an event file's last ones are enough.
    file.seek(start := max(0, size - 4096) if is_events(name) else 0)
    checksum = 0
    for at in range(start, size, CHUNK_BYTES):
        checksum = zlib.crc32(file.read(min(CHUNK_BYTES, size - at)), checksum)
    return checksum


def first_record(file: BinaryIO) -> bytes:
    file.seek(0)
    return whole_records(file, FRAME_BYTES)


def whole_records(file: BinaryIO, wanted: int = CHUNK_BYTES) -> bytes:
    """From the file's position on, the records that begin within `wanted` bytes and are completely written."""
    data, start, end = file.read(wanted), 0, 0
    last, length_at = len(data) - _LENGTH.size, _LENGTH.unpack_from
    while end <= last:  # It competes with training for the interpreter, so it reads lengths and nothing else.
        start = end
        end += length_at(data, end)[0] + FRAME_BYTES
    if len(data) < end < 2**31:
        data += file.read(end - len(data))
    return data[: end if end <= len(data) else start]


def ends_within_retraction(data: bytes) -> bool:
    """Its records work only if no version record comes between them, as one would at the start of a piece."""
    return data.rfind(b"brain.Event:1") > data.rfind(b"brain.Event:2")


def padded(data: bytes, size: int) -> bytes:
    """With an empty event that fills it to `size`. A live TensorBoard fails if an object that it reads gets shorter."""
    room = size - len(data) - FRAME_BYTES
    if room < len(_LONG_FILLER + _FILLER):
        return data
    start = _LONG_FILLER if room % 2 else b""
    return data + frame(start + _FILLER * ((room - len(start)) // 2))


def content_of(piece: bytes, offset: int) -> bytes:
    """The part of an event file that a piece holds."""
    start = _LENGTH.unpack_from(piece)[0] + FRAME_BYTES if offset and len(piece) >= FRAME_BYTES else 0
    if piece[:-4].endswith(_FILLER):
        last = end = 0
        while end + FRAME_BYTES <= len(piece):
            last, end = end, end + _LENGTH.unpack_from(piece, end)[0] + FRAME_BYTES
        if piece.startswith(_FILLER[:1], last + FRAME_BYTES - 4):
            return piece[start:last]
    return piece[start:]
