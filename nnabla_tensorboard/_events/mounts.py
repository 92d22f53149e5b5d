"""Mounted buckets and drives, which upload a file only when it is closed."""

from __future__ import annotations

import os
import re
from functools import lru_cache

# FUSE is behind gcsfuse, s3fs, Mountpoint, blobfuse, rclone and Colab's Drive.
_REMOTE_TYPE = re.compile(r"fuse|nfs|cifs|smb|9p|drvfs|davfs|virtiofs")


def is_on_remote_mount(directory: str) -> bool:
    """`directory` is absolute and has no links. It need not exist."""
    above = [point for point in _mounts() if (directory + os.sep).startswith(point.rstrip(os.sep) + os.sep)]
    return bool(above) and _mounts()[max(above, key=len)]


@lru_cache(maxsize=None)
def _mounts() -> dict[str, bool]:
    import psutil

    try:
        mounts = psutil.disk_partitions(all=True)
    except OSError:  # A sandbox may hide them.
        return {}
    return {each.mountpoint: bool(_REMOTE_TYPE.match(each.fstype)) or "remote" in each.opts for each in mounts}
