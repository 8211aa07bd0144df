"""Where the server listens, and who may use it."""

import hmac
import ssl
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.server.launch import Launch
from dprov_analyzer.server.sockets import Address
from dprov_analyzer.server.tokens import Right
from dprov_analyzer.store.http_client import plain_parts
from dprov_otel.privacy import Privacy


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    # HOST:PORT, or None for no such listener. Port 0 takes a free one.
    grpc: str | None = "localhost:4317"
    http: str | None = "localhost:4318"
    # Once any of the three is set, both reading and sending need a token that allows it.
    token: str | None = field(default=None, repr=False)
    read_token: str | None = field(default=None, repr=False)
    write_token: str | None = field(default=None, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    # Listen beyond loopback although there is no token.
    allow_unauthenticated: bool = False
    # Further names under which the HTTP port is reached, such as a reverse proxy's.
    allowed_hosts: tuple[str, ...] = ()
    ui: bool = True
    # False makes a viewer, which takes no spans.
    receive: bool = True
    # Applied to spans before they are stored.
    privacy: Privacy | None = None
    retain_age: timedelta | None = None
    retain_bytes: int | None = None
    # The OTLP/HTTP endpoint that is told of anomalies.
    publish: str | None = None
    # Where anomalies and drift are posted. Whoever knows it can post there too.
    webhook: str | None = field(default=None, repr=False)
    # The address at which people reach the UI, for the links in alerts.
    public_url: str | None = None
    # Processes that derive runs for a store in a database. With none, a thread of the server does.
    workers: int = 0
    # More start when all are busy, until there are this many.
    max_workers: int = 0
    # Set by the commands. Comparisons then read the settings afresh.
    launch: Launch | None = None

    def __post_init__(self) -> None:
        given = [token for token in (self.token, self.read_token, self.write_token) if token is not None]
        if not all(token and all("!" <= char <= "~" for char in token) for token in given):
            raise SettingsError("the token must be one word of printable ASCII")
        if len(set(given)) < len(given):
            raise SettingsError(
                "two of the tokens are the same, so one that should only read or only send would do both"
            )
        if self.privacy and self.privacy.hash_only:
            raise SettingsError("hash-only mode belongs in the agent's process; the server only redacts")
        if (self.tls_cert is None) != (self.tls_key is None):
            raise SettingsError("TLS needs both a certificate (--tls-cert) and its key (--tls-key)")
        for host in self.allowed_hosts:
            if "/" in host or "*" in host or "," in host:
                raise SettingsError(f"--allow-host takes one name, such as dprov.example.com, not {host!r}")
        if self.public_url is not None:
            plain_parts(self.public_url)
        if not self.addresses:
            raise SettingsError("there is nothing to serve with both the gRPC and the HTTP port off")
        if self.is_exposed and not (self.tokens or self.allow_unauthenticated):
            raise SettingsError(
                "beyond loopback, anyone could read and write runs. "
                "Set $DPROV_READ_TOKEN and $DPROV_WRITE_TOKEN, or $DPROV_TOKEN for both, "
                "or give --allow-unauthenticated"
            )
        if self.launch and self.launch.cases and (self.is_exposed or self.tokens):
            raise SettingsError("a cases file is only for a viewer on loopback: reading must change nothing")
        if self.tls_cert and self.tls_key:
            _check_certificate(self.tls_cert, self.tls_key)

    @property
    def addresses(self) -> dict[str, Address]:
        """What to listen on, by protocol."""
        given = {"gRPC": self.grpc if self.receive else None, "HTTP": self.http}
        return {protocol: Address.parse(text) for protocol, text in given.items() if text is not None}

    @property
    def is_exposed(self) -> bool:
        return not all(address.is_loopback() for address in self.addresses.values())

    @property
    def scheme(self) -> str:
        return "https" if self.tls_cert else "http"

    @property
    def tokens(self) -> dict[str, Right]:
        """The tokens that are set, with what each allows."""
        given = {self.token: Right.BOTH, self.read_token: Right.READ, self.write_token: Right.SEND}
        return {token: rights for token, rights in given.items() if token}

    def rights_of(self, offered: str) -> Right:
        """Return what a token allows. If no token is set, anyone may do anything."""
        for token, rights in self.tokens.items():
            if hmac.compare_digest(offered.encode(), token.encode()):
                return rights
        return Right.NONE if self.tokens else Right.BOTH


def _check_certificate(cert: Path, key: Path) -> None:
    """Refuse a certificate and key that cannot be used.

    gRPC would report a bad pair as a port that cannot be bound.
    """
    try:
        # The empty password keeps OpenSSL from prompting for that of an encrypted key.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, lambda: "")
    except OSError as error:
        raise SettingsError(
            f"{cert} and {key} are not a PEM certificate and its unencrypted key: {error.strerror}"
        ) from error
