"""When to take evidence. It does not follow `watch`'s interval, so the findings are the same at any."""

from __future__ import annotations

import math

_BURST = 30  # Iterations. The longest patience of a rule about a late fault fits in it.
_FREE_BURSTS, _ITERATIONS_PER_BURST = 4, 500
_JUMP = 3.0


class LookSchedule:
    """At each of the first iterations, then more and more rarely, and often again after a surprise."""

    def __init__(self, longest_gap: int) -> None:
        self._longest_gap = longest_gap
        self._next = 0
        self._burst_began = 0
        self._bursts = 0

    def is_due(self, age: int) -> bool:
        return age >= self._next

    def looked(self, age: int) -> None:
        gap = min(age // 3, max(25, age // 20), self._longest_gap)
        if age - self._burst_began < _BURST:
            gap = min(gap, (age - self._burst_began) // 2)
        self._next = age + max(1, gap)

    def look_closely(self, age: int) -> None:
        """From `age` on. A training that is full of surprises gets only so many of these."""
        if age - self._burst_began > 2 and self._bursts < _FREE_BURSTS + age // _ITERATIONS_PER_BURST:
            self._bursts += 1
            self._burst_began = self._next = age


class Level:
    """Follows a loss or a learning rate, to notice when it jumps up."""

    def __init__(self) -> None:
        self._first = self._usual = math.nan

    def is_jump(self, value: float) -> bool:
        # A small loss swings widely from batch to batch, so it must also be worse than it began.
        return value > _JUMP * self._usual and value > self._first

    def follow(self, value: float) -> bool:
        """Returns whether it is a jump."""
        if not math.isfinite(self._usual):
            self._first = self._usual = abs(value)
        jumped = self.is_jump(value)
        self._usual += (abs(value) - self._usual) * (1 if jumped else 0.1)
        return jumped
