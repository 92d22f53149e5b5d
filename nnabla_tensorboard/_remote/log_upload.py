"""Brings the stored pieces of one log up to date.

A kill at any moment leaves the beginning of a true file in the store, and a ledger from which the work can be redone.
"""

from __future__ import annotations

import io
from typing import BinaryIO, Callable, Iterator

from . import pieces
from .spool import Entry
from .store import CHUNK_BYTES, Store

# A piece is sent again whenever it has grown. These limits keep the bytes sent in proportion to the run's length.
PIECE_SECONDS = 600
PIECE_COST_BYTES = 8 * 2**20
TEXT_GROWTH = 1.25  # A text file is put together again when it is so much longer than its first piece.


class LogUpload:
    def __init__(
        self, store: Store, name: str, file: BinaryIO, entry: Entry, save: Callable[[], None], now: float
    ) -> None:
        """`name` is the one in the store, and `save` writes the ledger that holds `entry`."""
        self._store, self._name, self._file = store, name, file
        self._entry, self._save, self._now = entry, save, now
        self._size = file.seek(0, io.SEEK_END)
        self._least_sizes: dict[int, int] = {}  # By a piece's offset.

    def is_rewritten(self) -> bool:
        entry = self._entry
        return self._size < entry.sent or pieces.fingerprint(self._name, self._file, entry.sent) != entry.fingerprint

    def start_over(self) -> None:
        """Take all but the first piece away, the last first."""
        stored = stored_pieces(self._store, self._name)
        if pieces.is_events(self._name):
            # They are emptied: a live TensorBoard never gets past an object that has vanished. It is reading the last.
            self._least_sizes = {offset: stored[offset].size for offset in sorted(stored)[-1:]}
            empty = pieces.first_record(self._file)
            for offset in sorted(set(stored) - {0}, reverse=True):
                self._put(offset, empty)
        else:
            self._remove_later_pieces(stored)
        vars(self._entry).update(vars(Entry(found_size=None)))
        self._save()

    def send_events(self) -> None:
        entry = self._entry
        while entry.sent < self._size:
            self._file.seek(entry.sent)
            if not (new := pieces.whole_records(self._file)):
                return  # The last record is torn, or is being written.
            data = self._read(entry.piece_start, entry.sent) + new
            self._put(entry.piece_start, pieces.first_record(self._file) + data if entry.piece_start else data)
            self._note_sent(len(data), may_end=not pieces.ends_within_retraction(data))

    def send_text(self, whole: bool) -> None:
        """With `whole`, the store is left with one object, as a reader expects."""
        entry = self._entry
        if whole or not entry.piece_start or self._size >= TEXT_GROWTH * entry.first_piece_size:
            if self._size <= CHUNK_BYTES:
                self._store.put(self._name, self._read(0, self._size))
            else:
                self._store.put_chunks(self._name, self._chunks())
            if entry.sent > entry.first_piece_size:
                self._remove_later_pieces(stored_pieces(self._store, self._name))
            entry.sent = entry.first_piece_size = entry.piece_start = self._size
            entry.fingerprint, entry.piece_cost = pieces.fingerprint(self._name, self._file, entry.sent), 0
        while entry.sent < self._size:
            data = self._read(entry.piece_start, min(self._size, entry.sent + CHUNK_BYTES))
            self._put(entry.piece_start, data)
            self._note_sent(len(data), may_end=True)

    def _note_sent(self, piece_size: int, may_end: bool) -> None:
        """A piece ends only after an upload that is known to have worked, so pieces never overlap."""
        entry = self._entry
        if not entry.piece_cost:
            entry.piece_began = self._now
        entry.sent = entry.piece_start + piece_size
        entry.fingerprint = pieces.fingerprint(self._name, self._file, entry.sent)
        entry.piece_cost += piece_size
        is_old = self._now - entry.piece_began >= PIECE_SECONDS
        if may_end and (is_old or piece_size >= pieces.FULL_BYTES or entry.piece_cost >= PIECE_COST_BYTES):
            entry.piece_start, entry.piece_cost = entry.sent, 0
            self._save()

    def _put(self, offset: int, data: bytes) -> None:
        self._store.put(pieces.piece_name(self._name, offset), pieces.padded(data, self._least_sizes.get(offset, 0)))

    def _remove_later_pieces(self, stored: pieces.Pieces) -> None:
        for offset in sorted(set(stored) - {0}, reverse=True):
            self._store.remove(pieces.piece_name(self._name, offset))

    def _read(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        data = self._file.read(end - start)
        if len(data) < end - start:
            raise FileChanged
        return data

    def _chunks(self) -> Iterator[bytes]:
        for start in range(0, self._size, CHUNK_BYTES):
            yield self._read(start, min(self._size, start + CHUNK_BYTES))


class FileChanged(Exception):
    """The script is writing a file that was being sent. The next round sends it."""


def stored_pieces(store: Store, name: str) -> pieces.Pieces:
    return pieces.by_file(store.list(name.rpartition("/")[0], deep=False)).get(name, {})
