"""Everything on the HTTP port."""

from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from dprov_analyzer.errors import DprovError, InputError
from dprov_analyzer.otlp.batch import quoted
from dprov_analyzer.server import api, health, otlp_http, sign_in, v1
from dprov_analyzer.server.background import BackgroundTasks
from dprov_analyzer.server.errors import Refusal, refusal_for
from dprov_analyzer.server.intake import Intake
from dprov_analyzer.server.judging import PairJudge
from dprov_analyzer.server.messages import refusal_reply
from dprov_analyzer.server.options import ServerOptions
from dprov_analyzer.settings import Settings
from dprov_analyzer.store.protocol import TraceStore


def build_app(
    store: TraceStore, options: ServerOptions, settings: Settings, intake: Intake, background: BackgroundTasks
) -> Starlette:
    routes: list[BaseRoute] = []
    if options.receive:
        routes += [*otlp_http.routes(intake), v1.ingest_route(intake)]
    judge = PairJudge(settings, options.launch)
    routes += [*health.routes(store, intake, background), *api.routes(store, judge), v1.query_route(store)]
    if options.ui:
        from dprov_analyzer.server import ui

        routes += ui.routes(
            store, settings, receiving=options.receive, exposed=options.is_exposed, launch=options.launch
        )
        if options.tokens:
            routes.append(sign_in.route(options))
    no_such_route = partial(_no_such_route, intake if options.receive else None)
    app = Starlette(routes=routes, exception_handlers={DprovError: _refuse, HTTPException: no_such_route})
    # Python's exporter takes a redirect for success, and the spans would be lost.
    app.router.redirect_slashes = False
    app.state.is_signed_in = partial(sign_in.is_signed_in, options=options)
    # For the page that says how to send spans.
    variable = "DPROV_WRITE_TOKEN" if options.write_token or not options.token else "DPROV_TOKEN"
    app.state.sender_variable = variable if options.tokens else ""
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    return refusal_reply(request, refusal_for(error))


async def _no_such_route(intake: Intake | None, request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message, path = error.detail, request.scope["path"]
    if request.method == "POST":
        message += "; spans go to /v1/traces"
        # An exporter's endpoint lacks the path, or has it twice.
        if intake and (path == "/" or "/v1/trace" in path):
            intake.refuse(InputError(f"it was sent to {quoted(path)}, and spans go to /v1/traces"))
    reply = refusal_reply(request, Refusal(error.status_code, "UNIMPLEMENTED", message))
    reply.headers.update(error.headers or {})
    return reply
