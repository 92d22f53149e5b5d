"""How everything here is measured and printed."""

from __future__ import annotations

import gc
import tempfile
import time
import tracemalloc
from pathlib import Path
from typing import Callable, NamedTuple

import numpy as np

Work = Callable[[str], object]  # Gets an empty directory.


class Timing(NamedTuple):
    """In seconds. A best time would hide code that has two speeds."""

    median: float
    slow: float  # Where the slowest tenth begins.

    def show(self, unit: Callable[[float], str] | None = None) -> str:
        """The median, and the slowest tenth too if it takes a fifth longer."""
        median, slow = map(unit or duration, self)
        return f"{median} (slowest tenth {slow})" if self.slow > 1.2 * self.median else median


def timings(*contenders: Work, rounds: int = 11) -> list[Timing]:
    """They take turns, so that a slow spell of the machine falls on all."""
    seconds = [[once(work) for work in contenders] for _ in range(1 + rounds)][1:]  # The first round is a warm-up.
    return [Timing(*np.quantile(column, [0.5, 0.9]).tolist()) for column in zip(*seconds)]


def race(*contenders: Work, rounds: int = 7) -> list[float]:
    """Each one's median seconds."""
    return [timing.median for timing in timings(*contenders, rounds=rounds)]


def once(work: Work) -> float:
    with tempfile.TemporaryDirectory() as directory:
        gc.collect()
        start = time.perf_counter()
        work(directory)
        return time.perf_counter() - start


def peak_megabytes(work: Work) -> float:
    """The most that Python and NumPy had allocated at one time, beyond what was there before."""
    tracemalloc.start()
    once(work)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def bytes_written(work: Work) -> int:
    with tempfile.TemporaryDirectory() as directory:
        work(directory)
        return sum(path.stat().st_size for path in Path(directory).rglob("*") if path.is_file())


def duration(seconds: float) -> str:
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= pair[0]), (1e-9, "ns"))
    return f"{seconds / scale:.3g} {unit}"


def against(target: str, met: bool) -> str:
    return target if met else f"{target}: **missed**"


def heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
