"""What history knows of a writer."""

from __future__ import annotations

import itertools
import os
import time

from .._events.records import event_files
from .neighbours import is_of_living_relative

_serials = itertools.count()


class Source:
    def __init__(self, directory: str | None, purge_step: int | None = None) -> None:
        self.purge_step = purge_step
        self.made = time.time()
        self.pid = os.getpid()
        self.key = self.pid, next(_serials)  # Its copies have the same.
        # The files of earlier processes. One that begins later is a neighbour's, and is never replaced.
        self.found = [path for path in event_files(directory) if not is_of_living_relative(path)] if directory else []
        self.admitted = False
        self.is_open = True  # Until the writer is closed, or collected.
