"""Not built yet."""

from __future__ import annotations

from typing import Sequence

from .._summaries.finding import Finding
from .subscriber import Subscriber


class Diagnosis(Subscriber):
    findings: Sequence[Finding] = ()
