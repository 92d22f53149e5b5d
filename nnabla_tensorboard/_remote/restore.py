"""Fills a spool with the stored history, before a new attempt looks at it."""

from __future__ import annotations

import shutil
from typing import Callable, ContextManager

from .._support.notices import logger
from . import download, pieces
from .spool import Ledger, Spool
from .store import Store


def restore(spool: Spool, store: Store, still_wanted: Callable[[], ContextManager[bool]]) -> None:
    """In the spool's turn, once it is uploaded. The spool changes all at once, and only if that is `still_wanted`."""
    old = spool.ledger
    stored = {name: found for name, found in pieces.by_file(store.list()).items() if not download.is_set_aside(name)}
    known = {name for name in [*old.files, *old.left_in_store] if not download.is_set_aside(name)}
    # Every attempt begins an event file. So if the names are those that the spool knows, there has been none elsewhere.
    if known == stored.keys() and not old.side_folder:
        old.compared = True
        return spool.save()
    wanted = download.needed_to_resume(stored)
    left = sorted(stored.keys() - set(wanted))
    incoming = spool.path / "incoming"
    try:
        shutil.rmtree(incoming, ignore_errors=True)
        incoming.mkdir()
        entries = download.download(store, {name: stored[name] for name in wanted}, incoming)
        with still_wanted() as go_on:
            if not (go_on and spool.is_uploaded()):
                return
            spool.ledger = Ledger(old.url)  # In case of a kill between the old files and the new.
            spool.save()
            shutil.rmtree(spool.files)
            incoming.rename(spool.files)
            spool.ledger = Ledger(old.url, entries, left, compared=True)
            spool.save()
    finally:
        shutil.rmtree(incoming, ignore_errors=True)
    if left:
        logger.info(
            f"{len(left):,} older files of {old.url}, such as {left[-1]}, are not downloaded to {spool.files}. "
            f"If the script needs some, set {download.VARIABLE} to a pattern of their names."
        )
