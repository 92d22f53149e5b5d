"""Makes the store hold what a spool holds: logs first, then whole files, and deletions last."""

from __future__ import annotations

import contextlib
import os
import posixpath
import time
from collections import Counter
from typing import BinaryIO, Callable, Iterator

from .._support.notices import logger
from .._support.paths import is_replaced
from . import pieces
from .log_upload import FileChanged, LogUpload, stored_pieces
from .spool import Entry, Spool, version_of
from .store import CHUNK_BYTES, Store

INTERVAL_SECONDS = 20.0
SETTLE_SECONDS = 2.0  # A file that has changed more recently may be half a checkpoint.
UNMERGED = "unmerged"


class _OtherHistory(Exception):
    """Another job has written to the store what this spool would overwrite or be spliced into."""


class Uploader:
    def __init__(self, spool: Spool, store: Store, clock: Callable[[], float] = time.time) -> None:
        self.interval = INTERVAL_SECONDS  # Logs are sent this often, even while a long upload is under way.
        self._spool, self._store, self._clock = spool, store, clock
        self._logs_sent_at = 0.0
        self._failures: Counter[str] = Counter()

    def send(self, everything: bool = False, last: bool = False) -> None:
        """One round, in the spool's turn. Raises StoreError at the first failure.

        Args:
            everything: Do not wait for files that may still be being written.
            last: No more is expected, so put each text file's pieces together.
        """
        spool = self._spool
        changed, deleted = spool.changed(), spool.deleted()
        if last:
            changed = sorted({*changed, *self._texts_in_pieces()} - {*deleted})
        if not (changed or deleted):
            return
        try:
            self._send(changed, deleted, everything, last)
        except _OtherHistory:
            self._step_aside()
            self._send(spool.changed(), [], everything, last)
        finally:
            if spool.path.exists():
                spool.save()

    def _send(self, changed: list[str], deleted: list[str], everything: bool, last: bool) -> None:
        if not self._spool.ledger.compared:
            self._compare([*changed, *deleted])
        self._register(changed)
        self._logs_sent_at = self._clock()
        sent = [
            self._send_log(name, last) if pieces.is_log(name) else self._send_file(name, everything)
            for name in sorted(changed, key=self._place)
        ]
        if all(sent):  # An old checkpoint goes only when the new one is there.
            for name in deleted:
                self._delete(name)

    def _place(self, name: str) -> tuple[int, ...]:
        """Event files go first, and in the order of their names: a live TensorBoard never goes back to an earlier one.

        A file that the store refuses must not hold up the others. The Projector's index follows what it lists.
        """
        if pieces.is_events(name):
            return ()
        return self._failures[name], not pieces.is_log(name), not is_replaced(name), name.endswith(".pbtxt")

    def _compare(self, names: list[str]) -> None:
        """Before the first upload of a spool that has been out of touch with the store."""
        ledger, stored = self._spool.ledger, pieces.by_file(self._store.list())
        if not ledger.side_folder:
            unknown = stored.keys() - ledger.files.keys() - set(ledger.left_in_store)
            runs = {posixpath.dirname(name) for name in unknown if pieces.is_events(name)}
            if any(name in unknown or posixpath.dirname(name) in runs for name in names):
                raise _OtherHistory
        for name in names:
            if pieces.is_log(name) and name in ledger.files and ledger.side_folder + name not in stored:
                ledger.files[name] = Entry()  # Its beginning has been deleted from the store.
        ledger.compared = True

    def _register(self, names: list[str]) -> None:
        """The ledger has a name before the store does, so that a kill cannot make our own object look foreign."""
        ledger = self._spool.ledger
        new = [name for name in names if name not in ledger.files]
        entries = {**ledger.files, **{name: Entry() for name in new}}
        logs = [name for name in names if pieces.is_log(name) and entries[name].found_size is not None]
        # A job that is still running elsewhere may have added to a log since we found it.
        suspects = [name for name in logs if entries[name].found_size or not pieces.is_events(name)]
        for folder in () if ledger.side_folder else {posixpath.dirname(name) for name in suspects}:
            stored = pieces.by_file(self._store.list(folder, deep=False))
            if any(pieces.total_size(stored[name]) != entries[name].found_size for name in stored.keys() & suspects):
                raise _OtherHistory
        for name in logs:
            entries[name].found_size = None
        ledger.files = entries
        if new or logs:
            self._spool.save()

    def _step_aside(self) -> None:
        ledger = self._spool.ledger
        ledger.side_folder = f"{UNMERGED}/{time.strftime('%Y-%m-%d_%H-%M-%S')}_{os.urandom(2).hex()}/"
        ledger.compared = True
        deleted = set(self._spool.deleted())
        ledger.files = {
            name: entry for name, entry in ledger.files.items() if not (pieces.is_log(name) or name in deleted)
        }
        logger.warning(
            f"{ledger.url} holds a history that this run has not seen. So that the two are not mixed, this run's files "
            f"go to {ledger.url}/{ledger.side_folder}, which TensorBoard shows as a run of its own."
        )

    def _send_log(self, name: str, last: bool = False) -> bool:
        spool = self._spool
        with self._opened(name) as file:
            if file is None:
                return True
            entry, version = spool.ledger.files[name], version_of(file.fileno())
            upload = LogUpload(self._store, spool.ledger.side_folder + name, file, entry, spool.save, self._clock())
            if upload.is_rewritten():
                if not is_replaced(name):  # History has kept a copy, which must be safe before the original goes.
                    self._send_changed_logs(is_replaced)
                upload.start_over()
            if pieces.is_events(name):
                upload.send_events()
            else:
                upload.send_text(whole=last)
            entry.version = version
            return True
        return False

    def _send_changed_logs(self, accept: Callable[[str], bool]) -> None:
        logs = [name for name in self._spool.changed() if pieces.is_log(name) and accept(name)]
        self._register(logs)
        for name in sorted(logs, key=self._place):
            self._send_log(name)

    def _send_file(self, name: str, at_once: bool) -> bool:
        """Returns whether the store now has it."""
        self._keep_logs_fresh()
        ledger = self._spool.ledger
        with self._opened(name) as file:
            if file is None:
                return True
            status, version = os.fstat(file.fileno()), version_of(file.fileno())
            if not at_once and abs(time.time() - status.st_mtime) < SETTLE_SECONDS:
                return False
            if status.st_size <= CHUNK_BYTES:
                self._store.put(ledger.side_folder + name, b"".join(self._chunks(file, version)))
            else:
                self._store.put_chunks(ledger.side_folder + name, self._chunks(file, version))
            ledger.files[name].version = version
            return True
        return False

    def _chunks(self, file: BinaryIO, version: str) -> Iterator[bytes]:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
            self._keep_logs_fresh()
        if version_of(file.fileno()) != version:
            raise FileChanged

    def _keep_logs_fresh(self) -> None:
        if self._clock() - self._logs_sent_at >= self.interval:
            self._send_changed_logs(lambda name: pieces.is_events(name) or not self._failures[name])
            self._logs_sent_at = self._clock()

    def _delete(self, name: str) -> None:
        ledger = self._spool.ledger
        target = ledger.side_folder + name
        for offset in sorted(stored_pieces(self._store, target), reverse=True) if pieces.is_log(name) else [0]:
            self._store.remove(pieces.piece_name(target, offset))
        del ledger.files[name]

    def _texts_in_pieces(self) -> list[str]:
        return [
            name
            for name, entry in self._spool.ledger.files.items()
            if entry.found_size is None and not pieces.is_events(name) and entry.sent > entry.first_piece_size
        ]

    @contextlib.contextmanager
    def _opened(self, name: str) -> Iterator[BinaryIO | None]:
        """None if the file has been deleted. The block ends quietly if the file changes under it."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(contextlib.suppress(FileChanged))
            self._failures[name] += 1
            try:
                file = stack.enter_context(open(self._spool.files / name, "rb"))
            except FileNotFoundError:
                file = None
            yield file
            del self._failures[name]
