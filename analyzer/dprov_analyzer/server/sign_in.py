"""Signing in from a browser: a form that trades a token for a cookie which only reads.

The cookie is signed with the token. So every analyzer that has the token accepts it, none keeps a
session, and a new token signs everybody out.
"""

import hmac
import time
from urllib.parse import parse_qs, quote

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from dprov_analyzer.server.messages import read_body
from dprov_analyzer.server.options import ServerOptions
from dprov_analyzer.server.tokens import Right

PATH = "/sign-in"
_LIFETIME_SECONDS = 7 * 24 * 3600
# Anyone may post the form, so it stays small. A longer address leads to the first page.
_MAX_FORM_BYTES = 2**15
_MAX_ADDRESS_CHARACTERS = 8000
_ONLY_SENDS = "That token only sends spans. Reading takes the read token."


def is_signed_in(request: Request, options: ServerOptions) -> bool:
    for token, rights in options.tokens.items():
        cookie = request.cookies.get(_cookie_name(token), "")
        until = cookie.partition(".")[0]
        if Right.READ in rights and hmac.compare_digest(cookie.encode(), _cookie(token, until).encode()):
            return time.time() < int(until)
    return False


def wants_page(request: Request) -> bool:
    return request.method == "GET" and "text/html" in request.headers.get("accept", "")


def page_instead(request: Request, refusal: Response) -> Response:
    """Return the form in place of a refusal. It keeps the challenge, or a token in the URL is not sent."""
    path, query = quote(request.scope["path"]), request.scope["query_string"].decode("latin-1")
    wanted = path[1:] + (f"?{query}" if query else "")
    page = _page(
        root="../" * (path.count("/") - 1),
        wanted=wanted if len(wanted) <= _MAX_ADDRESS_CHARACTERS else "",
        problem=_ONLY_SENDS if refusal.status_code == 403 else "",
        status=refusal.status_code,
    )
    for challenge in refusal.headers.getlist("www-authenticate"):
        page.headers.append("www-authenticate", challenge)
    return page


def route(options: ServerOptions) -> Route:
    async def sign_in(request: Request) -> Response:
        if request.method != "POST":
            return _page()
        form = parse_qs((await read_body(request, _MAX_FORM_BYTES)).decode("latin-1"))
        if "sign_out" in form:
            return _signed_out(options)
        token, wanted = form.get("token", [""])[0].strip(), form.get("wanted", [""])[0]
        if Right.READ not in (granted := options.rights_of(token)):
            problem = _ONLY_SENDS if granted else "That is not a token of this analyzer."
            return _page(wanted=wanted, problem=problem, status=403)
        # After "./", nothing can name another host.
        reply = RedirectResponse(f"./{wanted}", 303)
        reply.set_cookie(
            _cookie_name(token),
            _cookie(token, str(int(time.time()) + _LIFETIME_SECONDS)),
            max_age=_LIFETIME_SECONDS,
            # The browser then takes the folder of this page, which is right under a proxy's prefix too.
            path=None,
            # The origin tells of TLS that ends at a proxy.
            secure=request.headers.get("origin", options.scheme).startswith("https"),
            httponly=True,
            # Not "strict": a link in an alert comes from another site.
            samesite="lax",
        )
        return reply

    return Route(PATH, sign_in, methods=["GET", "POST"])


def _signed_out(options: ServerOptions) -> Response:
    reply = RedirectResponse(f".{PATH}", 303)
    for token in options.tokens:
        reply.set_cookie(_cookie_name(token), "", max_age=0, path=None, httponly=True)
    return reply


def _page(*, root: str = "", wanted: str = "", problem: str = "", status: int = 200) -> Response:
    from dprov_analyzer.report.html.templating import environment
    from dprov_analyzer.server.ui import static

    template = environment("dprov_analyzer.server.ui").get_template("sign_in.html")
    return HTMLResponse(
        template.render(root=root, wanted=wanted, problem=problem, static=static.address), status
    )


def _cookie_name(token: str) -> str:
    """Name the cookie after the token. Cookies know no ports, and two analyzers may share a host."""
    return f"dprov-{_signature(token, 'name')[:6]}"


def _cookie(token: str, until: str) -> str:
    return f"{until}.{_signature(token, f'read until {until}')}"


def _signature(token: str, text: str) -> str:
    return hmac.digest(token.encode(), text.encode(), "sha256").hex()
