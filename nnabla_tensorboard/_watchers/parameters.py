"""MonitorParameters."""

from __future__ import annotations

import math
from typing import Any

import nnabla as nn
import numpy as np

from .._monitors.scheduled import ScheduledMonitor
from .._nnabla.arrays import has_gradient, has_value, read
from .._nnabla.parameters import Parameters, named_parameters
from .._summaries.buckets import chunks
from .maps import filter_picture
from .process_local import ProcessLocal
from .select import Selector, select, spread

MAX_DEFAULT_PARAMETERS = 40


class MonitorParameters(ScheduledMonitor):
    """Logs weights and gradients: histograms, gradient norms, update ratios, and the first filters.

    Args:
        parameters: A dict or an nn.Module. By default, the parameter scope in which the monitor is made.
        include, exclude: A glob, a list of globs or a predicate, over the parameters' names. With no
            `include`, a large model gets 40 parameters, evenly spread.
        channel_last: The layout of the first filters. By default their shape decides, which fails for 3×3×3.
    """

    _TAG_ENDINGS = "/((weights|grad|grad_norm|update_ratio|filters)/.+|grad_norm)"

    def __init__(
        self,
        name: str,
        monitor: Any,
        interval: int = 100,
        *,
        parameters: Parameters = None,
        include: Selector = None,
        exclude: Selector = None,
        channel_last: bool | None = None,
    ) -> None:
        super().__init__(name, monitor, interval)
        self._parameters = ProcessLocal(parameters)
        self._scope = ProcessLocal(nn.parameter.current_scope)
        self._include, self._exclude = include, exclude
        self._channel_last = channel_last
        self._earlier: ProcessLocal[tuple[int, dict[str, np.ndarray]]] = ProcessLocal()
        if self._all():  # Many scripts make their monitors before their network.
            self._select()

    def add(self, index: int) -> None:
        """Call it at every step, after `backward()` and before the next `zero_grad()`."""
        if self._reach(index):
            self._add_now(index)
        elif (index + 2) % self.interval == 0:
            self._remember(index, self._select()[1])

    def _all(self) -> dict[str, nn.Variable]:
        with nn.parameter_scope("", self._scope.value):
            return named_parameters(self._parameters.value)

    def _select(self) -> tuple[dict[str, nn.Variable], dict[str, nn.Variable]]:
        """All that the selection matches, and those of them that are shown."""
        found = self._all()
        if not found:
            raise ValueError(f"{self.name!r}: there are no parameters. For an nn.Module, pass parameters=module.")
        names = select(self.name, "parameter", found, self._include, self._exclude)
        shown = names
        if self._include is None and len(names) > MAX_DEFAULT_PARAMETERS:
            # Kernels and matrices tell more than the biases and statistics that outnumber them.
            shown = spread([name for name in names if _is_matrix(found[name])], MAX_DEFAULT_PARAMETERS)
            others = [name for name in names if not _is_matrix(found[name])]
            shown += spread(others, MAX_DEFAULT_PARAMETERS - len(shown))
            self._warn(
                "subset", f'logging {len(shown)} of {len(names)} parameters, evenly spread. include="*" logs them all.'
            )
        return {name: found[name] for name in names}, {name: found[name] for name in shown}

    def _add_now(self, index: int) -> None:
        matched, shown = self._select()
        writer = self._directory.writer
        then, earlier = self._earlier.value or (index, {})
        norms = {name: _norm(read(name, v.grad)) for name, v in matched.items() if has_gradient(v)}
        if norms:
            writer.add_scalar(f"{self.name}/grad_norm", math.hypot(*norms.values()), index)
        for name, variable in shown.items():
            weights = read(name, variable)
            writer.add_histogram(f"{self.name}/weights/{name}", weights, index)
            if name in norms:
                writer.add_histogram(f"{self.name}/grad/{name}", variable.grad, index)
                self._add_detail(f"{self.name}/grad_norm/{name}", norms[name], index)
            before = earlier.get(name)
            if then < index and before is not None and before.shape == weights.shape and (size := _norm(before)):
                with np.errstate(all="ignore"):
                    ratio = _norm(weights - before) / size / (index - then)
                self._add_detail(f"{self.name}/update_ratio/{name}", ratio, index)
        self._add_filters(index, matched)
        self._remember(index, shown)

    def _remember(self, index: int, shown: dict[str, nn.Variable]) -> None:
        learning = {name: v for name, v in shown.items() if v.need_grad and has_value(v.data)}
        self._earlier.value = index, {name: read(name, v).copy() for name, v in learning.items()}

    def _add_filters(self, index: int, matched: dict[str, nn.Variable]) -> None:
        for name, variable in matched.items():
            if variable.ndim == 4 and variable.shape[0] > 1 and _is_matrix(variable):
                weights = read(name, variable)
                # A parameter does not know its function: NNabla gives the graph an unlinked twin.
                looks_last = weights.shape[1] == weights.shape[2] != weights.shape[3]
                if looks_last if self._channel_last is None else self._channel_last:
                    weights = weights.transpose(0, 3, 1, 2)
                self._directory.writer.add_image(
                    f"{self.name}/filters/{name}", filter_picture(weights), index, None, "HWC"
                )
                return


def _is_matrix(variable: nn.Variable) -> bool:
    return sum(size > 1 for size in variable.shape) > 1


def _norm(array: np.ndarray) -> float:
    # In float64, where neither a vanishing nor an exploding gradient's square is lost.
    wide = (chunk.astype(np.float64) for chunk in (chunks(array) if array.size else ()))
    return math.sqrt(sum(np.einsum("i,i", chunk, chunk) for chunk in wide))
