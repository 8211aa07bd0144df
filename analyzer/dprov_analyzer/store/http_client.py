"""Requests to one HTTP service that the user named."""

import http.client
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.error import URLError
from urllib.parse import urlsplit
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request

from dprov_analyzer.errors import ServerError, SettingsError

_RETRYABLE_STATUSES = (429, 502, 503, 504)
_RETRY_PAUSES_SECONDS = (0.25, 1.0, 2.0)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes


class HttpClient:
    """It follows no redirect, so its headers reach no other host. Errors are ServerError."""

    def __init__(self, url: str, headers: Mapping[str, str], timeout_seconds: float) -> None:
        self.url = url.strip().rstrip("/")
        host = _host_of(self.url)
        for name, value in headers.items():
            if not (f"{name}{value}".isascii() and f"{name}{value}".isprintable()):
                raise SettingsError(f"the {name} header for {self.url} must be printable ASCII")
        self._headers, self._timeout_seconds = dict(headers), timeout_seconds
        # Unlike the default opener, this has no handler for redirects, files or FTP.
        self._opener = OpenerDirector()
        if host not in _LOOPBACK:
            self._opener.add_handler(ProxyHandler())
        self._opener.add_handler(HTTPHandler())
        if self.url.lower().startswith("https:"):
            self._opener.add_handler(HTTPSHandler(context=ssl.create_default_context()))

    def post(self, path: str, body: bytes, content_type: str) -> Reply:
        """It is tried again while the service says that it is busy."""
        headers = {**self._headers, "Content-Type": content_type}
        for pause in _RETRY_PAUSES_SECONDS:
            reply = self._send_once(Request(self.url + path, body, headers))
            if reply.status not in _RETRYABLE_STATUSES:
                return reply
            time.sleep(pause)
        return self._send_once(Request(self.url + path, body, headers))

    def _send_once(self, request: Request) -> Reply:
        try:
            with self._opener.open(request, timeout=self._timeout_seconds) as response:
                if 300 <= response.status < 400:
                    raise ServerError(
                        f"{self.url} redirects to {response.headers.get('location')}, which is not followed; "
                        "give that address if it is the right one"
                    )
                return Reply(response.status, response.read())
        except (OSError, http.client.HTTPException) as error:
            raise ServerError(f"cannot reach {self.url}: {_cause(error)}") from error


def _host_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.port != 0 and url.isascii()
    except ValueError:
        sound = False
    if "@" in url:
        raise SettingsError("a URL here cannot hold a user name or password, which would show up in logs")
    if not sound or not parts.hostname or parts.query or parts.fragment:
        raise SettingsError(f"{url!r} is not a URL such as http://localhost:4318")
    return parts.hostname


def _cause(error: Exception) -> str:
    reason = error.reason if isinstance(error, URLError) else error
    if isinstance(reason, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({reason.verify_message}); $SSL_CERT_FILE can name your own CA"
        )
    if isinstance(reason, http.client.BadStatusLine | ConnectionResetError):
        return "it gave no HTTP answer; is that the gRPC port, or one that needs https?"
    return getattr(reason, "strerror", None) or str(reason)
