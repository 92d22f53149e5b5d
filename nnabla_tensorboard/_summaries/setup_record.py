"""How a run was started, as one JSON object."""

from __future__ import annotations

import json
from typing import Any, Mapping, Sequence

from tensorboard.compat.proto.summary_pb2 import Summary

from . import record

KIND, LABEL, TAG = "set-up", b"setup", "setup/record"


def encode(setup: Mapping[str, Any]) -> Summary:
    return record.encode(TAG, LABEL, [json.dumps(setup).encode()])


def decode(parts: Sequence[bytes]) -> dict[str, Any]:
    """Of a run's records, the last one counts."""
    return json.loads(parts[0])
