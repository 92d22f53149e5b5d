"""Mends a fault of TensorBoard's HParams page: a run that is the log directory itself gets blank metrics.

TensorBoard names that run ".", and looks for its scalars in the run "./.". No summary can help without harm: an
`experiment` summary would, but it also sets the columns of every other run that is ever opened beside it.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any


@lru_cache(maxsize=None)
def mend() -> None:
    """Call it once in TensorBoard's process. It does nothing to a TensorBoard that is built otherwise."""
    from tensorboard.plugins.hparams.backend_context import Context

    metric_names = getattr(Context, "_compute_metric_names", None)
    if metric_names is None:
        return

    def mended(*args: Any, **kwargs: Any) -> list[tuple[str, str]]:
        return sorted({(tag, "" if group == "." else group) for tag, group in metric_names(*args, **kwargs)})

    Context._compute_metric_names = mended
