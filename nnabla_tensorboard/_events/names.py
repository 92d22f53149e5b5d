"""The names of event files: `events.out.tfevents.<seconds>.<host>.<microseconds>.<pid><suffix>`.

wandb's live sync wants the host right after the seconds.
"""

from __future__ import annotations

import os
import platform
import re
import time

_PREFIX = "events.out.tfevents."
_SECONDS = re.compile(rf"{re.escape(_PREFIX)}(\d{{10}})\.")


def new_name(directory: str, suffix: str) -> str:
    """TensorBoard reads files in string order, so the name follows all that are there, whatever their clocks said."""
    seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
    ending = f"{platform.node()}.{microseconds:06d}.{os.getpid()}{suffix}"
    name = f"{_PREFIX}{seconds:010d}.{ending}"
    last = max(filter(_SECONDS.match, os.listdir(directory)), default="")
    return name if name > last else f"{_PREFIX}{int(last[len(_PREFIX) :][:10]) + 1:010d}.{ending}"


def writer_pid(path: str) -> int | None:
    """The process that began the file, if it is one of ours and was begun on this host."""
    pattern = rf"{_SECONDS.pattern}{re.escape(platform.node())}\.\d{{6}}\.(\d+)"
    match = re.match(pattern, os.path.basename(path))
    return int(match[2]) if match else None
