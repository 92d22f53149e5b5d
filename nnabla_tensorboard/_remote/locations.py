"""Which locations lead to an object store. A script that logs to a local disk loads no more of `_remote` than this."""

from __future__ import annotations

import concurrent.futures.thread  # noqa: F401  (The stores need it, and it cannot load once the main thread has ended.)
import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from .urls import as_url, without_secrets

if TYPE_CHECKING:
    from .directories import RemoteDirectory

local_folders: dict[str, str] = {}  # Of each URL that this process or its parent has opened.


def open_if_remote(location: str | os.PathLike[str]) -> RemoteDirectory | None:
    """For a URL, or for a path in a spool, such as a Monitor's `save_path`. None for any other path."""
    url = as_url(location)
    found = (url, "") if url else _find(location)
    if found is None:
        return None
    from .directories import RemoteDirectory

    return RemoteDirectory(*found)


def shown(path: str | os.PathLike[str]) -> str:
    """For messages: the URL of a path in a spool, and any other path as it is."""
    url, below = _find(path) or (None, "")
    return f"{without_secrets(url)}/{below}".rstrip("/") if url else os.fspath(path)


def _find(path: str | os.PathLike[str]) -> tuple[str, str] | None:
    for url, top in list(local_folders.items()):
        with contextlib.suppress(ValueError):
            return url, "/".join(Path(os.path.realpath(path)).relative_to(top).parts)
    return None
