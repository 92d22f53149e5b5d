"""Stores embeddings where the Projector looks for them, which is beside the event files."""

from __future__ import annotations

import os
from pathlib import Path

from tensorboard.compat.proto.summary_pb2 import Summary

from .._summaries.embedding import Embedding
from .._support.paths import inside
from .._support.process import fork_safe_lock
from .output import Output

_lock = fork_safe_lock()


def store(output: Output, tag: str, step: int | None, embedding: Embedding) -> None:
    # The Projector finds a run only by its event file. The empty event also counts the tag's steps.
    step = output.write("embedding", f"{tag}:embedding", Summary(), step, None)
    if output.directory:
        try:
            _store(output.directory, tag, step, *embedding)
        except OSError as error:
            output.notices.write_failed(output.directory, error)


def _store(directory: str, tag: str, step: int, files: dict[str, bytes], thumbnail_side: int) -> None:
    from google.protobuf import text_format
    from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig

    folder = Path(inside("", f"{step:05d}/{tag}"))
    Path(directory, folder).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        _replace(Path(directory, folder, name), content)
    paths = {name: (folder / name).as_posix() for name in files}
    config_path = Path(directory, "projector_config.pbtxt")
    with _lock:
        config = ProjectorConfig()
        if config_path.exists():
            text_format.Parse(config_path.read_text("utf-8-sig"), config)
        name = f"{tag}:{step:05d}"
        entry = next((old for old in config.embeddings if old.tensor_name == name), None) or config.embeddings.add()
        entry.Clear()
        entry.tensor_name = name
        entry.tensor_path = paths["tensors.tsv"]
        entry.metadata_path = paths.get("metadata.tsv", "")
        if "sprite.png" in paths:
            entry.sprite.image_path = paths["sprite.png"]
            entry.sprite.single_image_dim.extend([thumbnail_side] * 2)
        _replace(config_path, text_format.MessageToString(config).encode())


def _replace(path: Path, content: bytes) -> None:
    """A reader, or a kill, sees the old file or the new one and never half of either."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
