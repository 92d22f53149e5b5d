"""Copies stored files to a local folder: for a job that resumes, and for `read_run`."""

from __future__ import annotations

import os
import posixpath
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Iterator, Mapping

from .._support.paths import is_replaced
from . import pieces
from .pieces import Pieces
from .spool import Entry, version_of
from .store import CHUNK_BYTES, Store
from .upload import UNMERGED

VARIABLE = "NNABLA_TENSORBOARD_FETCH"
SPARE_BYTES = 256 * 2**20  # For files that a resume is unlikely to need.
_REQUESTS_AT_ONCE = 32

# Beside the logs, history may move or rewrite these: the monitors' pictures, and the Projector's files.
_HISTORY = re.compile(r"\d{6,}(-\d{3,})?\.png|projector_config\.pbtxt|tensors\.tsv|metadata\.tsv|sprite\.png")


def is_set_aside(name: str) -> bool:
    """No later run reads or changes these."""
    return is_replaced(name) or name.startswith(f"{UNMERGED}/")


def needed_to_resume(stored: Mapping[str, Pieces]) -> list[str]:
    """The history and the latest checkpoints. Files whose names differ only in their numbers are a series."""
    wanted: set[str] = set()
    series: dict[str, list[str]] = {}
    for name in stored:
        if pieces.is_log(name) or _HISTORY.fullmatch(posixpath.basename(name)):
            wanted.add(name)
        else:
            series.setdefault(re.sub(r"\d+", "0", name), []).append(name)

    def numbers(name: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", name)]

    def age(name: str) -> tuple[str, list[int]]:
        return stored[name][0].modified, numbers(name)

    for names in series.values():
        # Two, since a kill may have come between the files of the last. After a rerun the highest is not the latest.
        wanted.update(sorted(names, key=age)[-2:], [max(names, key=numbers)])
    wanted.update(name for name in stored if fnmatchcase(name, os.environ.get(VARIABLE, "")))
    spare = SPARE_BYTES
    for name in sorted(stored.keys() - wanted, key=age, reverse=True):
        if stored[name][0].size <= spare:
            spare -= stored[name][0].size
            wanted.add(name)
    return sorted(wanted)


def download(store: Store, files: Mapping[str, Pieces], folder: Path) -> dict[str, Entry]:
    """Each file is put together from its pieces. Returns what a ledger needs to go on with them."""
    contents, entries = _contents(store, files), {}
    for name, stored in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w+b") as file:
            entry = entries[name] = Entry(found_size=pieces.total_size(stored))
            fits = True
            for offset, piece in stored.items():
                chunks = (next(contents) for _ in range(0, piece.size, CHUNK_BYTES))
                start = file.tell()
                if pieces.is_events(name):
                    file.write(pieces.content_of(b"".join(chunks), offset))
                else:
                    # After a kill, the first piece may already hold what the others do.
                    file.writelines([b"".join(chunks)[max(0, start - offset) :]] if offset else chunks)
                if file.tell() > start:
                    fits &= offset == start
                    entry.piece_start = offset
                if not offset:
                    entry.first_piece_size = file.tell()
            entry.sent = file.tell()
            if entry.sent - entry.piece_start >= pieces.FULL_BYTES:
                entry.piece_start = entry.sent
            if pieces.is_log(name):  # If its pieces do not fit together, the next upload makes them anew.
                entry.fingerprint = pieces.fingerprint(name, file, entry.sent) if fits else -1
        entry.version = version_of(path)
    return entries


def _contents(store: Store, files: Mapping[str, Pieces]) -> Iterator[bytes]:
    """Every chunk of every piece, in order. Small ones are fetched many at a time."""
    batch: list[tuple[str, int, int]] = []
    for name, stored in files.items():
        for offset, piece in stored.items():
            for start in range(0, piece.size, CHUNK_BYTES):
                batch.append((pieces.piece_name(name, offset), start, min(piece.size, start + CHUNK_BYTES)))
                if len(batch) == _REQUESTS_AT_ONCE or sum(end - begin for _, begin, end in batch) >= CHUNK_BYTES:
                    yield from store.read(batch)
                    batch = []
    if batch:
        yield from store.read(batch)
