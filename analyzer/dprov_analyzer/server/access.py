"""Who may use the HTTP port, and what a browser may do with its replies."""

import ipaddress
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dprov_analyzer.errors import DprovError, InputError
from dprov_analyzer.server import limits, sign_in
from dprov_analyzer.server.errors import BusyError, ForeignRequestError, Refusal, TokenError, refusal_for
from dprov_analyzer.server.messages import refusal_reply
from dprov_analyzer.server.options import ServerOptions
from dprov_analyzer.server.sockets import Address
from dprov_analyzer.server.tokens import Right, basic_password, bearer_token, require

_REPLY_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
# An orchestrator's probes carry no token, and must be answered under load.
_PROBES = ("/healthz", "/readyz")
_EXPORTS = ("/v1/traces", "/v1/logs", "/v1/metrics", "/ingest")
# The opening of an HTTP/2 connection reads as a request with this method.
_HTTP2_PREFACE = "PRI"


class Access:
    """Checks each request and adds headers to each reply. It wraps the whole application, error pages too."""

    def __init__(
        self,
        app: ASGIApp,
        address: Address,
        options: ServerOptions,
        refuse_export: Callable[[Exception], Refusal],
    ) -> None:
        self._app = app
        self._options = options
        self._refuse_export = refuse_export
        self._allowed_hosts = {_host_name(host) for host in options.allowed_hosts} - {""}
        self._own_names = {"localhost", address.host, urlsplit(options.public_url or "").hostname}
        self._on_loopback = address.is_loopback()
        self._reads = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _REPLY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        # The router's patterns end in `$`, which lets a last line break pass.
        request, path = Request(scope), scope["path"].removesuffix("\n")
        is_export = path in _EXPORTS or request.method == _HTTP2_PREFACE
        is_read = not is_export and not self._is_public(path)
        try:
            if request.method == _HTTP2_PREFACE:
                raise InputError("a sender spoke gRPC or HTTP/2 to the HTTP port; give it the gRPC port")
            self._check_host(request)
            self._check_origin(request)
            if not self._is_public(path):
                self._check_token(request, Right.SEND if is_export else Right.READ)
            if is_read and self._reads >= limits.MAX_CONCURRENT_READS:
                raise BusyError("the analyzer is busy: too many requests are in progress")
        except DprovError as error:
            refusal = self._refuse_export(error) if is_export else refusal_for(error)
            reply = refusal_reply(request, refusal)
            if isinstance(error, TokenError) and is_read and self._options.ui and sign_in.wants_page(request):
                reply = sign_in.page_instead(request, reply)
            await reply(scope, receive, send_with_headers)
            return
        self._reads += is_read
        try:
            await self._app(scope, receive, send_with_headers)
        finally:
            self._reads -= is_read

    def _check_host(self, request: Request) -> None:
        """Refuse a request for another host.

        A page can point its own domain at loopback, but it cannot change the Host header.
        """
        name = _host_name(request.headers.get("host", ""))
        if not self._answers_to(name):
            raise ForeignRequestError(
                f"this analyzer does not answer to the host {name!r}; `dprov serve --allow-host` adds a name"
            )

    def _answers_to(self, name: str) -> bool:
        if name in self._own_names or name in self._allowed_hosts:
            return True
        try:
            # Probes reach a listener on a network by its address.
            return ipaddress.ip_address(name).is_loopback or not self._on_loopback
        except ValueError:
            # We cannot know the names of a listener on a network, so any will do until some are given.
            return not (self._on_loopback or self._allowed_hosts)

    def _check_origin(self, request: Request) -> None:
        headers = request.headers
        if (origin := headers.get("origin")) is not None:
            authority = origin.partition("://")[2].lower()
            same = authority and authority == headers.get("host", "").lower()
            # A reverse proxy may have replaced the Host header.
            foreign = not same and _host_name(authority) not in self._allowed_hosts
        else:
            # Following a link to a run is fine: the page that had the link sees nothing.
            followed_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
            foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not followed_link
        if foreign:
            raise ForeignRequestError("this analyzer takes no requests from pages of another origin")

    def _is_public(self, path: str) -> bool:
        """Whether a path needs no token. The sign-in page and its style sheet hold nothing from the store."""
        return path in _PROBES or (self._options.ui and (path == sign_in.PATH or path.startswith("/static/")))

    def _check_token(self, request: Request, needed: Right) -> None:
        authorization = request.headers.get("authorization", "")
        granted = self._options.rights_of(bearer_token(authorization) or basic_password(authorization))
        if needed is Right.READ and sign_in.is_signed_in(request, self._options):
            granted |= Right.READ
        require(needed, granted)


def _host_name(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""
