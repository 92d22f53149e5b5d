"""TensorBoard for NNabla. Change `from nnabla.monitor import ...` to `from nnabla_tensorboard import ...`."""

from nnabla.monitor import plot_series, plot_time_elapsed, tile_images

from ._graph.name_scope import name_scope
from ._graph.sources import to_graph_def
from ._monitors.histogram import MonitorHistogram
from ._monitors.images import MonitorImage, MonitorImageTile
from ._monitors.monitor import Monitor
from ._monitors.series import MonitorScalar, MonitorSeries
from ._monitors.timer import MonitorTimeElapsed
from ._slack.report import SlackReport
from ._watchers.activations import MonitorActivations
from ._watchers.parameters import MonitorParameters
from ._watchers.profile import MonitorProfile
from ._writer.summary_writer import SummaryWriter

__version__ = "0.1.0"

__all__ = [
    "Monitor",
    "MonitorActivations",
    "MonitorHistogram",
    "MonitorImage",
    "MonitorImageTile",
    "MonitorParameters",
    "MonitorProfile",
    "MonitorScalar",
    "MonitorSeries",
    "MonitorTimeElapsed",
    "SlackReport",
    "SummaryWriter",
    "name_scope",
    "plot_series",
    "plot_time_elapsed",
    "tile_images",
    "to_graph_def",
]
