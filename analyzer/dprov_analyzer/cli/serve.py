import logging
import os
import re
import signal
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import warn
from dprov_analyzer.errors import SettingsError, StoreUnavailableError
from dprov_analyzer.report.text import counted, printable
from dprov_analyzer.settings import load_rules_file, load_settings, read_text
from dprov_analyzer.store.opening import StoreLocation, open_store
from dprov_analyzer.store.protocol import TraceStore
from dprov_analyzer.store.retention import parse_age, parse_size
from dprov_otel.privacy import Privacy

if TYPE_CHECKING:
    from dprov_analyzer.server import Server, ServerOptions

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
# One process takes exports in about as fast as this many derive them.
_MOST_DEFAULT_WORKERS = 4
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@click.command("serve")
@click.option("--grpc", metavar="HOST:PORT", default="localhost:4317", show_default=True, help="Or `off`.")
@click.option("--http", metavar="HOST:PORT", default="localhost:4318", show_default=True, help="Or `off`.")
@options.db_option
@options.config_option
@click.option("--rules", type=_FILE, help="Apply these rules instead of the settings'.")
@click.option("--token-file", type=_FILE, help="The token that reads and sends. Default: $DPROV_TOKEN.")
@click.option("--read-token-file", type=_FILE, help="One that only reads. Default: $DPROV_READ_TOKEN.")
@click.option("--write-token-file", type=_FILE, help="One that only sends. Default: $DPROV_WRITE_TOKEN.")
@click.option("--tls-cert", type=_FILE, help="A PEM certificate chain, for TLS on both ports.")
@click.option("--tls-key", type=_FILE, help="Its PEM key.")
@click.option("--allow-unauthenticated", is_flag=True, help="Listen beyond loopback without a token.")
@click.option("--allow-host", metavar="NAME", multiple=True, help="Also answer to this name, as of a proxy.")
@click.option(
    "--workers",
    metavar="N",
    type=click.IntRange(0, 64),
    help="Processes that derive runs; with 0 the server does. Default: as needed, one per core, up to 4.",
)
@click.option("--retain", metavar="AGE", help="Prune older runs.")
@click.option("--max-size", metavar="SIZE", help="Prune the oldest runs past this size.")
@click.option("--redact", is_flag=True, help="Redact passwords, keys and tokens before storing.")
@click.option("--redact-key", metavar="NAME", multiple=True, help="Also redact fields with this name.")
@click.option("--redact-pattern", metavar="REGEX", multiple=True, help="Also redact matching text.")
@click.option(
    "--webhook",
    metavar="URL",
    envvar="DPROV_WEBHOOK",
    help="Post anomalies and drift here, as to Slack. Default: $DPROV_WEBHOOK, which other users cannot see.",
)
@click.option(
    "--public-url",
    metavar="URL",
    envvar="DPROV_PUBLIC_URL",
    help="The UI's address, for links in alerts. Default: $DPROV_PUBLIC_URL, else --http.",
)
@click.option("--publish", metavar="URL", help="Send anomalies to this OTLP/HTTP endpoint as events.")
@options.allow_incomplete_option
def command(db: StoreLocation, config: Path | None, rules: Path | None, **given: Any) -> None:
    """Receive spans over OTLP, and serve the web UI and the JSON API.

    On Ctrl-C or SIGTERM it finishes the requests in progress. Port 0 takes a free port.

    \b
    dprov serve --retain 30d --max-size 10GB
    """
    from dprov_analyzer.runs.price_table import load_table
    from dprov_analyzer.server import Server, ServerOptions, limits
    from dprov_analyzer.server.launch import Launch
    from dprov_analyzer.server.sockets import allow_open_files
    from dprov_analyzer.store.allocator import tune_allocator, tune_collector

    settings = load_settings(config)
    if rules:
        settings = replace(settings, rules=load_rules_file(rules, settings.policy, settings.prices))
    serving = ServerOptions(
        grpc=_unless_off(given["grpc"]),
        http=_unless_off(given["http"]),
        token=_token(given["token_file"], "DPROV_TOKEN"),
        read_token=_token(given["read_token_file"], "DPROV_READ_TOKEN"),
        write_token=_token(given["write_token_file"], "DPROV_WRITE_TOKEN"),
        tls_cert=given["tls_cert"],
        tls_key=given["tls_key"],
        allow_unauthenticated=given["allow_unauthenticated"],
        allowed_hosts=given["allow_host"],
        privacy=_privacy(given["redact"], given["redact_key"], given["redact_pattern"]),
        retain_age=None if given["retain"] is None else parse_age(given["retain"]),
        retain_bytes=None if given["max_size"] is None else parse_size(given["max_size"]),
        publish=given["publish"],
        webhook=given["webhook"],
        public_url=given["public_url"],
        workers=1 if given["workers"] is None else given["workers"],
        max_workers=_default_workers() if given["workers"] is None else 0,
        launch=Launch(db=str(db), config=config, rules=rules, allow_incomplete=given["allow_incomplete"]),
    )
    _warn_about_tokens(serving)
    if serving.webhook and serving.is_exposed and not serving.public_url:
        warn("without --public-url, the links in alerts may not open on other machines")
    tune_allocator()
    allow_open_files(limits.OPEN_FILES_WANTED)
    with open_store(db, rules=settings.rules, prices=settings.prices) as store:
        _check_writable(store)
        if store.rules.to_json() != settings.rules.to_json():
            warn(
                "another analyzer is running on this store with other rules. These apply once it has stopped."
            )
        if not serving.workers:
            load_table()
        tune_collector()
        serve_until_stopped(Server(store, serving, settings), str(db))


def _default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_DEFAULT_WORKERS)


def _warn_about_tokens(serving: "ServerOptions") -> None:
    if serving.tokens and serving.is_exposed and not serving.tls_cert:
        warn("without --tls-cert the token and the spans cross the network in the clear")
    if serving.write_token and not (serving.token or serving.read_token):
        warn("with only a write token, nobody can read from this server; set $DPROV_READ_TOKEN too")
    if serving.read_token and not (serving.token or serving.write_token):
        warn("with only a read token, nobody can send spans to this server; set $DPROV_WRITE_TOKEN too")


def _check_writable(store: TraceStore) -> None:
    """Check that the store can be written, since it also opens when it is read-only."""
    try:
        store.stats()
        store.check_writable()
    except StoreUnavailableError as error:
        warn(f"{error} Senders are told to retry while this lasts.")


def serve_until_stopped(server: "Server", source: str = "") -> None:
    """Run the server until SIGINT or SIGTERM, and then drain it. A second signal ends it at once."""
    stopping = False

    def begin_stop(*_: object) -> None:
        nonlocal stopping
        stopping = True
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("dprov").setLevel(logging.INFO)
    before = {number: signal.signal(number, begin_stop) for number in _STOP_SIGNALS}
    try:
        with server:
            _announce(server, source)
            # A signal that another thread takes would not wake a wait that has no end.
            while not stopping:
                time.sleep(0.1)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if server.options.receive:
        click.echo(f"Stopped after accepting {counted(server.stats.spans_accepted, 'span')}.", err=True)


def _announce(server: "Server", source: str) -> None:
    serving = server.options
    lines = {
        "OTLP/gRPC": serving.receive and serving.grpc and server.grpc_url,
        "OTLP/HTTP": serving.receive and serving.http and server.http_url,
        "Web UI": serving.ui and serving.http and f"{server.http_url}/",
        "Store": printable(source),
        "Alerts": serving.webhook and "anomalies and drift, to the webhook",
        "Access": _access_text(serving),
    }
    for name, value in lines.items():
        if value:
            click.echo(f"{name:<10} {value}")
    click.echo("Ready. Press Ctrl-C to stop.")


def _access_text(serving: "ServerOptions") -> str:
    """Say from where the server can be reached, and whether that takes a token."""
    where = "the network" if serving.is_exposed else "this machine"
    return f"from {where}, with {'a' if serving.tokens else 'no'} token"


def _unless_off(address: str) -> str | None:
    return None if address.strip().lower() == "off" else address


def _token(file: Path | None, variable: str) -> str | None:
    """Read a token from a file or a variable. Other users of the machine could see an option's value."""
    if file is None:
        return os.environ.get(variable, "").strip() or None
    if token := read_text(file).strip():
        return token
    raise SettingsError(f"{file}: it holds no token")


def _privacy(secrets: bool, keys: tuple[str, ...], patterns: tuple[str, ...]) -> Privacy | None:
    if not (secrets or keys or patterns):
        return None
    try:
        return Privacy(keys=keys, patterns=[re.compile(pattern) for pattern in patterns])
    except re.error as error:
        raise SettingsError(f"--redact-pattern {error.pattern!r}: {error}") from None
