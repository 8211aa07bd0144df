"""Everything on the HTTP port."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from dprov_analyzer.errors import DprovError
from dprov_analyzer.gate.settings import Settings
from dprov_analyzer.server import api, health, otlp_http, v1
from dprov_analyzer.server.intake import Intake
from dprov_analyzer.server.messages import refusal_reply
from dprov_analyzer.server.options import ServerOptions
from dprov_analyzer.server.refusals import Refusal, refusal_for
from dprov_analyzer.store.protocol import TraceStore


def build_app(store: TraceStore, options: ServerOptions, settings: Settings, intake: Intake) -> Starlette:
    routes: list[BaseRoute] = []
    if options.receive:
        routes += [*otlp_http.routes(intake), v1.ingest_route(intake)]
    routes += [*health.routes(store, intake), *api.routes(store, settings), v1.query_route(store)]
    if options.ui:
        from dprov_analyzer.server import ui

        routes += ui.routes(store, settings, receiving=options.receive)
    app = Starlette(routes=routes, exception_handlers={DprovError: _refuse, HTTPException: _no_such_route})
    # Python's exporter takes a redirect for success, and the spans would be lost.
    app.router.redirect_slashes = False
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    return refusal_reply(request, refusal_for(error))


async def _no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = error.detail
    if request.method == "POST":
        message += "; spans go to /v1/traces"
    reply = refusal_reply(request, Refusal(error.status_code, "UNIMPLEMENTED", message))
    reply.headers.update(error.headers or {})
    return reply
