"""The one style sheet, script and icon, under addresses that change when they do."""

from functools import cache
from hashlib import sha256

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from dprov_analyzer.report.html.templating import SHARED_SCRIPT, SHARED_STYLES, asset

# The media type, the report's files, and the UI's own.
_BUNDLES = {
    "ui.css": (
        "text/css",
        SHARED_STYLES,
        ("site.css", "runs.css", "run.css", "paths.css", "overview.css", "session.css", "case.css"),
    ),
    "ui.js": ("text/javascript", (SHARED_SCRIPT,), ("regions.js", "runs.js", "run.js", "copy.js")),
    "icon.svg": ("image/svg+xml", (), ("icon.svg",)),
}


@cache
def _content(name: str) -> bytes:
    _, shared, own = _BUNDLES[name]
    parts = [*map(asset, shared), *(asset(file, "dprov_analyzer.server.ui") for file in own)]
    return "\n".join(parts).encode()


@cache
def address(name: str) -> str:
    return f"static/{name}?v={sha256(_content(name)).hexdigest()[:12]}"


def serve(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _BUNDLES:
        return PlainTextResponse("Not Found", 404)
    headers = {"Cache-Control": "private, max-age=31536000, immutable"}
    return Response(_content(name), media_type=_BUNDLES[name][0], headers=headers)
