"""Stores embeddings where the Projector looks for them, which is beside the event files.

Its index is a list of entries in protobuf's text format, so a new entry is appended. Processes take turns by a lock
on the directory, and each parses only what the others have added since it last looked.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from functools import lru_cache
from pathlib import Path
from typing import Any, Iterator

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

from .._events.file import APPEND, append_whole, lock
from .._summaries.embedding import Embedding
from .._support.paths import inside, replace_file
from .output import Output

CONFIG = "projector_config.pbtxt"


def store(output: Output, tag: str, step: int | None, embedding: Embedding) -> None:
    """With no step, it follows the tag's last. One that has the same tag and step goes to the `replaced` folder."""
    output.write_event(Event(step=step, summary=Summary()))  # The Projector finds a run only by its event file.
    if output.directory:
        try:
            with lock, _locked(output.directory):
                _config_of(output.directory).add(output, tag, step, embedding)
        except OSError as error:
            output.notices.write_failed(output.directory, error)


class _Config:
    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._path = Path(directory, CONFIG)
        self._forget()

    def add(self, output: Output, tag: str, step: int | None, embedding: Embedding) -> None:
        self._read_new_entries(output)
        step = self._last_steps.get(tag, -1) + 1 if step is None else step
        name, folder = f"{tag}:{step:05d}", Path(inside("", f"{step:05d}/{tag}"))
        if name in self._names:
            self._set_aside(output, name)
        Path(self._directory, folder).mkdir(parents=True, exist_ok=True)
        for file, content in embedding.files.items():
            replace_file(Path(self._directory, folder, file), [content])
        paths = {file: (folder / file).as_posix() for file in embedding.files}
        config = _parse("")
        entry = config.embeddings.add(
            tensor_name=name, tensor_path=paths["tensors.tsv"], metadata_path=paths.get("metadata.tsv", "")
        )
        if "sprite.png" in paths:
            entry.sprite.image_path = paths["sprite.png"]
            entry.sprite.single_image_dim.extend([embedding.thumbnail_side] * 2)
        descriptor = os.open(self._path, APPEND | os.O_CREAT, 0o666)
        try:
            append_whole(descriptor, b"\n" + _text(config))  # The line before may be a comment with no end.
        finally:
            os.close(descriptor)

    def _forget(self) -> None:
        self._names: set[str] = set()
        self._last_steps: dict[str, int] = {}
        self._content = b""

    def _read_new_entries(self, output: Output) -> None:
        content = self._path.read_bytes() if self._path.exists() else b""
        if not content.startswith(self._content):
            self._forget()
        try:
            entries = _parse(content[len(self._content) :].decode("utf-8-sig")).embeddings
        except ValueError as error:
            self._salvage(output, content, error)
            return self._read_new_entries(output)
        self._content = content
        for entry in entries:
            self._names.add(entry.tensor_name)
            if match := re.fullmatch(r"(.*):(-?\d+)", entry.tensor_name, re.DOTALL):
                self._last_steps[match[1]] = max(int(match[2]), self._last_steps.get(match[1], -1))

    def _salvage(self, output: Output, content: bytes, error: ValueError) -> None:
        config = _parse("")
        for block in re.split(r"^(?=embeddings\b)", content.decode("utf-8-sig", "replace"), flags=re.MULTILINE):
            with contextlib.suppress(ValueError):
                config.MergeFrom(_parse(block))
        copy = shutil.copy2(self._path, output.set_aside(str(self._path)))
        replace_file(self._path, [_text(config)])
        self._forget()
        output.notices.warn_once(
            CONFIG,
            f"{self._path} is torn or damaged ({str(error)[:100]}). Its {len(config.embeddings)} whole entries are "
            f"kept, and the file as it was is now {copy}.",
        )

    def _set_aside(self, output: Output, name: str) -> None:
        config = _parse(self._content.decode("utf-8-sig"))
        for entry in [entry for entry in config.embeddings if entry.tensor_name == name]:
            for file in filter(None, (entry.tensor_path, entry.metadata_path, entry.sprite.image_path)):
                path = inside(self._directory, file)
                with contextlib.suppress(FileNotFoundError):
                    shutil.copy2(path, output.set_aside(path))
            config.embeddings.remove(entry)
        replace_file(self._path, [_text(config)])


_config_of = lru_cache(maxsize=16)(_Config)


@contextlib.contextmanager
def _locked(directory: str) -> Iterator[None]:
    """Windows and some network drives have no such lock. Appending a whole entry at once is nearly enough there."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(directory, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _parse(text: str) -> Any:
    from google.protobuf import text_format
    from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig

    try:
        return text_format.Parse(text, ProjectorConfig())
    except text_format.ParseError as error:
        raise ValueError(str(error)) from None


def _text(config: Any) -> bytes:
    from google.protobuf import text_format

    return text_format.MessageToString(config).encode()
