"""The tab's routes."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from tensorboard.backend.http_util import Respond
from tensorboard.plugins.base_plugin import FrontendMetadata, TBContext, TBPlugin
from werkzeug.wrappers import Request, Response

from .._summaries.record import PLUGIN

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}


class Plugin(TBPlugin):
    """Serves the page, and what it shows."""

    plugin_name = PLUGIN

    def __init__(self, context: TBContext) -> None:
        self._context = context

    def is_active(self) -> bool:
        """TensorBoard itself shows the tab once the logs hold one of our records."""
        return False

    def frontend_metadata(self) -> FrontendMetadata:
        """The tab's name and its first module."""
        return FrontendMetadata(es_module_path="/static/index.js", tab_name="NNabla")

    def get_plugin_apps(self) -> dict[str, Any]:
        """A WSGI application for each route."""
        files = [path for path in _STATIC.iterdir() if path.suffix in _MEDIA_TYPES]
        return {f"/static/{path.name}": Request.application(partial(_file, path)) for path in files}


def _file(path: Path, request: Request) -> Response:
    return Respond(request, path.read_bytes(), _MEDIA_TYPES[path.suffix])
