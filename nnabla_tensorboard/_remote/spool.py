"""The local folder that stands in for a URL: the run's files, and a ledger of what the store has of them."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shutil
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator

from .._support.paths import replace_file
from .locks import SpoolLocks

VARIABLE = "NNABLA_TENSORBOARD_SPOOL"
LEDGER = "ledger.json"
_REMOVED = ".removed-"
_DRAFT = re.compile(r"\.\d+\.tmp")  # Of `replace_file`.


@dataclass
class Entry:
    """What the store has of one file. All but `version` is for logs, which are sent in pieces."""

    version: str = ""  # Of the local file, when the store last had all of it.
    sent: int = 0  # Bytes.
    fingerprint: int = 0  # Of those bytes.
    piece_start: int = 0  # Of the piece that the next bytes go to.
    piece_began: float = 0.0
    piece_cost: int = 0  # The bytes that all its uploads have carried.
    first_piece_size: int = 0
    found_size: int | None = 0  # Of the pieces that this spool found in the store. None once it has changed them.


@dataclass
class Ledger:
    url: str  # Without secrets.
    files: dict[str, Entry] = field(default_factory=dict)
    left_in_store: list[str] = field(default_factory=list)  # Files that were not worth a download.
    compared: bool = False  # Whether the store has been seen to hold no history that the spool lacks.
    side_folder: str = ""  # Where the uploads go if it does, with its slash.


class Spool:
    def __init__(self, path: Path, url: str) -> None:
        self.path = path
        self.files = path / "files"
        self.locks = SpoolLocks(path)
        self.ledger = Ledger(url)
        self._ledger_version = ""

    @classmethod
    def for_url(cls, url: str) -> Spool:
        """A URL always has the same spool, so a process finds what a killed one left, and saved paths stay valid."""
        name = re.sub(r"[^A-Za-z0-9_.]+", "-", url)[-60:].strip("-.")
        try:
            home().mkdir(0o700, parents=True, exist_ok=True)
            return cls(home() / f"{name}-{hashlib.sha256(os.fsencode(url)).hexdigest()[:10]}", url)
        except OSError as error:
            raise OSError(
                error.errno, f"Cannot make a spool for {url} in {home()}: {error.strerror}. Set {VARIABLE} to a folder"
            ) from None

    @classmethod
    def at(cls, path: Path) -> Spool:
        """One that exists. Raises ValueError if the folder is none."""
        try:
            url = json.loads((path / LEDGER).read_bytes())["url"]
        except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
            raise ValueError(f"{path} is not a spool: it has no readable {LEDGER}") from None
        return cls(path, url)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Within the block, the ledger is up to date and no other process changes it."""
        with self.locks.turn():
            self.load()
            yield

    def load(self) -> None:
        """A spool that has lost its ledger knows nothing of the store, so it removes and overwrites nothing there."""
        version = version_of(self.path / LEDGER)
        if version != self._ledger_version:
            try:
                stored = json.loads((self.path / LEDGER).read_bytes())
                entries = {name: Entry(**entry) for name, entry in stored["files"].items()}
                self.ledger = Ledger(**{**stored, "files": entries})
            except (FileNotFoundError, ValueError):
                self.ledger = Ledger(self.ledger.url)
            self._ledger_version = version

    def save(self) -> None:
        self.files.mkdir(parents=True, exist_ok=True)
        replace_file(self.path / LEDGER, [json.dumps(self.ledger, default=vars).encode()])
        self._ledger_version = version_of(self.path / LEDGER)

    def changed(self) -> list[str]:
        """The files that the store lacks, in whole or in part, in the order of their names."""
        names = []
        for folder, _, files in os.walk(self.files):
            prefix = "".join(f"{part}/" for part in Path(folder).relative_to(self.files).parts)
            for file in files:
                version, entry = version_of(os.path.join(folder, file)), self.ledger.files.get(prefix + file)
                if version and not _DRAFT.fullmatch(file) and (entry is None or entry.version != version):
                    names.append(prefix + file)
        return sorted(names)

    def deleted(self) -> list[str]:
        if not (self.path / LEDGER).exists():
            return []
        top = os.fspath(self.files)
        return [name for name in self.ledger.files if not version_of(os.path.join(top, name))]

    def is_uploaded(self) -> bool:
        return not (self.changed() or self.deleted())

    def remove_if_done(self) -> None:
        """Unless another process uses it, or the store lacks some of it."""
        with self.locks.alone() as alone:
            if alone and self.is_uploaded():
                # In one step, since a pool kills its workers as they exit. The next removal finishes what one has left.
                with contextlib.suppress(OSError):
                    moved = self.path.rename(self.path.with_name(_REMOVED + os.urandom(8).hex()))
                    (moved / LEDGER).unlink()  # Or `sync` would take the missing files for deleted on purpose.
                for folder in self.path.parent.glob(f"{_REMOVED}*"):
                    if not (folder / LEDGER).exists():
                        shutil.rmtree(folder, ignore_errors=True)

    def note_progress(self) -> None:
        """For whoever waits, in any process."""
        with contextlib.suppress(OSError):
            os.utime(self.path)

    def last_progress(self) -> int:
        try:
            return self.path.stat().st_mtime_ns
        except OSError:
            return 0


def home() -> Path:
    """Not among the temporary files, which a restart or a cleaner removes."""
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.realpath(os.path.expanduser(os.environ.get(VARIABLE) or f"{cache}/nnabla_tensorboard/spools")))


def existing_spools() -> list[Path]:
    return sorted(ledger.parent for ledger in home().glob(f"*/{LEDGER}"))


def version_of(file: str | Path | int) -> str:
    """It changes when the file does. It is empty if there is no such file."""
    try:
        status = os.stat(file)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}" if stat.S_ISREG(status.st_mode) else ""
