"""The one HTTP client: httpx with the system's trusted certificates. Both load when first used."""

import base64
import ipaddress
import logging
import os
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

from dprov_analyzer.errors import ServerError, SettingsError

if TYPE_CHECKING:
    import httpx

_RETRYABLE_STATUSES = (429, 502, 503, 504)
# These are about what was sent. Others, such as 401 and 404, end when an address or a key is put right.
_STATUSES_OF_BAD_CONTENT = (400, 413, 422)
_RETRY_PAUSES_SECONDS = (0.25, 1.0, 2.0)

# httpx logs each request's URL and each reply's headers, and a webhook's URL is a key.
_is_url_secret = ContextVar("is_url_secret", default=False)
for _logger in ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy"):
    logging.getLogger(_logger).addFilter(lambda _: not _is_url_secret.get())


def new_client(url: str, *, ca_files: tuple[str, ...] = (), **options: Any) -> "httpx.Client":
    """Return a client for the host of `url`. `options` are those of `httpx.Client`.

    It trusts the system's certificates, $SSL_CERT_FILE and `ca_files`. The environment's proxy applies
    unless the host is this machine. Raises OSError, ValueError or ImportError if one of those is unusable.
    """
    import httpx
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for path in filter(None, (os.environ.get("SSL_CERT_FILE"), *ca_files)):
        if os.path.isfile(path):
            context.load_verify_locations(path)
    return httpx.Client(verify=context, trust_env=not is_loopback(url), **options)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def request_errors() -> tuple[type[Exception], ...]:
    """Return what making a client, or sending with it, raises when no reply comes."""
    import httpx

    return httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, ImportError


def failure_cause(error: BaseException) -> str:
    """Say in a few words why a request got no reply."""
    import httpx

    is_garbled = isinstance(error, httpx.RemoteProtocolError | httpx.ReadError)
    while (inner := error.__cause__ or error.__context__) and not isinstance(error, OSError):
        error = inner
    if isinstance(error, ssl.SSLCertVerificationError):
        reason = getattr(error, "verify_message", error)
        return f"its certificate is not trusted ({reason}); $SSL_CERT_FILE can name your own CA"
    if is_garbled:
        return "it gave no HTTP answer; is that the gRPC port, or one that needs https?"
    return getattr(error, "strerror", None) or str(error)


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    retry_after_seconds: float = 0.0


class RefusedError(ServerError):
    """The service answered, and did not take what was sent. If that is final, it never will."""

    def __init__(self, message: str, *, is_final: bool, retry_after_seconds: float = 0.0) -> None:
        super().__init__(message)
        self.is_final = is_final
        self.retry_after_seconds = retry_after_seconds


def refusal_of(reply: Reply, message: str) -> RefusedError:
    is_final = reply.status in _STATUSES_OF_BAD_CONTENT
    return RefusedError(message, is_final=is_final, retry_after_seconds=reply.retry_after_seconds)


class HttpClient:
    """Posts to one service. It follows no redirect, so its headers reach no other host. Raises ServerError.

    With `secret_name`, the URL is itself a key. It is used as given, with its query and password, and
    messages say that name in its place. Replies, which may repeat it, are not read.
    """

    def __init__(
        self, url: str, headers: Mapping[str, str], timeout_seconds: float, *, secret_name: str = ""
    ) -> None:
        self._is_secret = bool(secret_name)
        self._target = url.strip() if secret_name else url.strip().rstrip("/")
        self.url = secret_name or self._target
        parts = _secret_parts(self._target, secret_name) if secret_name else plain_parts(self._target)
        for name, value in headers.items():
            if not (f"{name}{value}".isascii() and f"{name}{value}".isprintable()):
                raise SettingsError(f"the {name} header for {self.url} must be printable ASCII")
        self._headers, self._timeout_seconds = dict(headers), timeout_seconds
        self._host = parts.hostname or ""
        if parts.username is not None:
            credentials = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
            self._target = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    @cached_property
    def _client(self) -> "httpx.Client":
        import httpx

        # No connection outlasts its request, so there is nothing to close.
        limits = httpx.Limits(max_keepalive_connections=0)
        # Some hosts turn the library's own name away.
        headers = {"User-Agent": "dprov", **self._headers}
        return new_client(self._target, headers=headers, timeout=self._timeout_seconds, limits=limits)

    def post(self, path: str, body: bytes, content_type: str, *, retry: bool = True) -> Reply:
        """Post a body. With `retry`, try again while the service says that it is busy."""
        for pause in _RETRY_PAUSES_SECONDS if retry else ():
            reply = self._post_once(path, body, content_type)
            if reply.status not in _RETRYABLE_STATUSES:
                return reply
            time.sleep(pause)
        return self._post_once(path, body, content_type)

    def _post_once(self, path: str, body: bytes, content_type: str) -> Reply:
        url, headers = self._target + path, {"Content-Type": content_type}
        token = _is_url_secret.set(self._is_secret)
        try:
            with self._client.stream("POST", url, content=body, headers=headers) as response:
                content = b"" if self._is_secret else response.read()
        except request_errors() as error:
            cause = failure_cause(error)
            cause = cause.replace(self._host, "its host") if self._is_secret else cause
            raise ServerError(f"cannot reach {self.url}: {cause}") from error
        finally:
            _is_url_secret.reset(token)
        if 300 <= response.status_code < 400:
            place = "another address" if self._is_secret else response.headers.get("location")
            raise ServerError(
                f"{self.url} redirects to {place}, which is not followed; "
                "give that address if it is the right one"
            )
        return Reply(response.status_code, content, _seconds_until(response.headers.get("retry-after", "")))


def plain_parts(url: str) -> SplitResult:
    """Split a base URL, and refuse one that holds a password or a query."""
    if "@" in url:
        raise SettingsError("a URL here cannot hold a user name or password, which would show up in logs")
    parts = _parts(url)
    if parts is None or parts.query or parts.fragment:
        raise SettingsError(f"{url!r} is not a URL such as http://localhost:4318")
    return parts


def _secret_parts(url: str, name: str) -> SplitResult:
    if parts := _parts(url):
        return parts
    raise SettingsError(f"{name} is not a URL such as https://example.com/hooks/KEY, in ASCII with no spaces")


def _parts(url: str) -> SplitResult | None:
    with suppress(ValueError):
        parts = urlsplit(url)
        has_host = (parts.hostname or "").encode("idna") and parts.port != 0
        if has_host and parts.scheme in ("http", "https") and all("!" <= char <= "~" for char in url):
            return parts
    return None


def _seconds_until(retry_after: str) -> float:
    """Read a Retry-After header, which holds a number of seconds or a date."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    try:
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
