"""What the device path would copy from a GPU in one step of a ResNet-50.

No GPU is needed: the path is forced on the CPU, and each read is counted. Batch 64 at 224 pixels would take the CPU
an hour, so the batch and the pictures are at full size in turn. Only the cards' share depends on either.
"""

from __future__ import annotations

import contextlib
import tempfile
from typing import Any, Callable, ContextManager
from unittest import mock

import networks
import nnabla as nn
import nnabla.solvers as S
import numpy as np
from timing import against, heading, row

from nnabla_tensorboard import Monitor, MonitorActivations, watch
from nnabla_tensorboard._graph.live import leaves_of
from nnabla_tensorboard._nnabla import devices, reductions
from nnabla_tensorboard._watchers import meter


def count_reads(loss: nn.Variable, solver: Any, watcher: Callable[[str], ContextManager[Any]], steps: int) -> list[int]:
    """The bytes of each read in the last of `steps`."""
    reads: list[int] = []

    def counted(array: nn.NdArray, view: Any = reductions.view) -> np.ndarray:
        values = view(array)
        reads.append(values.nbytes)
        return values

    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        for module in (reductions, meter):
            stack.enter_context(mock.patch.object(module, "view", counted))
        stack.enter_context(watcher(directory))
        for step in range(steps):
            reads.clear()
            with mock.patch.object(devices, "reduces_on_device", return_value=step == steps - 1):
                solver.zero_grad()
                loss.forward(clear_no_need_grad=True)
                loss.backward(clear_buffer=True)
                solver.update()
    return reads


def measure(batch: int, size: int) -> None:
    nn.clear_parameters()
    loss, solver = networks.resnet50(size=size, batch=batch), S.Sgd(1e-3)
    solver.set_parameters(nn.get_parameters())
    for leaf in set(leaves_of([loss])) - set(nn.get_parameters(grad_only=False).values()):
        leaf.d = np.random.default_rng(0).integers(256, size=leaf.shape)

    def show(name: str, watcher: Any, steps: int = 1, target: str = "", met: Any = None) -> None:
        reads = count_reads(loss, solver, watcher, steps)
        verdict = against(target, met(reads)) if target else ""
        row(name, f"{batch} × {size}²", str(len(reads)), f"{sum(reads):,}", verdict)

    def checking(path: str) -> ContextManager[None]:
        return MonitorActivations("a", Monitor(path), loss, include="*/Affine", check_finite=True).capture(1)

    def watching(**options: Any) -> Any:
        return lambda path: watch(path, findings=False, system=False, **options)

    show("`check_finite`", checking, 1, "at most 2 reads", lambda reads: len(reads) <= 2)
    show("`watch`, not due", watching(activations=False), 2)
    show("`watch`, due: all records", watching(exclude="*"), 1, "under 1 MB", lambda reads: sum(reads) < 1e6)
    show("and the default cards", watching())


def main() -> None:
    heading("Reads from a GPU", "One step of ResNet-50", "Batch", "Reads", "Bytes", "Target")
    measure(64, 32)
    measure(1, 224)
