"""Options that several commands take, and the stores and settings that they open."""

import math
from collections.abc import Callable
from contextlib import closing
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dprov_analyzer.cli.printing import warn
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.gate.refs import Resolver
from dprov_analyzer.runs.prices import Prices
from dprov_analyzer.settings import Settings, load_settings
from dprov_analyzer.store.opening import StoreLike, StoreLocation, open_store

if TYPE_CHECKING:
    from dprov_analyzer.store.protocol import RunReader

DEFAULT_DB = Path(".dprov/runs.db")
_SETTINGS = "dprov.settings"

Command = Callable[..., None]


class FiniteRange(click.FloatRange):
    """A range that refuses `nan` and `inf`, which Click's own lets through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

db_option = click.option(
    "--db",
    type=StoreLocation,
    metavar="STORE",
    envvar="DPROV_DB",
    default=DEFAULT_DB,
    help=f"The store: a file, or a postgresql:// URL. Default: $DPROV_DB, else {DEFAULT_DB.as_posix()}.",
)
server_option = click.option(
    "--server",
    metavar="URL",
    envvar="DPROV_SERVER",
    help="Read from this analyzer instead of --db. Token: $DPROV_READ_TOKEN, else $DPROV_TOKEN.",
)
config_option = click.option(
    "--config",
    type=FILE,
    help="The settings. Default: the nearest dprov.toml, or pyproject.toml with [tool.dprov].",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
allow_incomplete_option = click.option(
    "--allow-incomplete", is_flag=True, help="Use runs that lack spans all the same."
)
html_option = click.option("--html", type=FILE, help="Write a self-contained report.")
markdown_option = click.option("--markdown", type=FILE, help="Write a pull request comment or job summary.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the result, and change nothing.")
context_option = click.option("--context", help="What the runs are about, whatever their spans say.")
label_option = click.option("--label", help="The build that made the runs, whatever their spans say.")
golden_option = click.option(
    "--golden", metavar="REF", multiple=True, help="Known good runs, or baselines. Repeatable."
)
case_option = click.option(
    "--case", "patterns", metavar="GLOB", multiple=True, help="Only the cases that match. Repeatable."
)


def refs_argument(*, required: bool = True) -> Callable[[Command], Command]:
    return click.argument("refs", metavar="REF..." if required else "[REF]...", nargs=-1, required=required)


def open_reader(db: StoreLike, server: str | None) -> "RunReader":
    """Open the analyzer at `server`, else the store at `db`, which has to exist."""
    if server and not _typed_db_outranks_ambient_server():
        from dprov_analyzer.store.remote import RemoteStore

        return RemoteStore(server)
    return open_store(db, create=False, prices=own_prices(current_settings()))


def own_prices(settings: Settings) -> Prices | None:
    """Return the prices of the settings file. Without one, a store keeps the prices that it last had."""
    return settings.prices if settings.path else None


def current_settings() -> Settings:
    """Load the settings once. If they are invalid, a command without --config only warns."""
    context = click.get_current_context(silent=True)
    if context is None:
        return Settings()
    if _SETTINGS not in context.meta:
        try:
            context.meta[_SETTINGS] = load_settings(context.params.get("config"))
        except SettingsError as error:
            if "config" in context.params:
                raise
            warn(f"the settings, and their prices, are left out: {error}")
            context.meta[_SETTINGS] = Settings()
    settings: Settings = context.meta[_SETTINGS]
    return settings


def _typed_db_outranks_ambient_server() -> bool:
    context = click.get_current_context()
    db, server = (
        context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
        for name in ("db", "server")
    )
    if db and server:
        raise click.UsageError("Give --db or --server, not both.")
    return db


def open_resolver(db: StoreLike, server: str | None = None) -> closing[Resolver]:
    """Open a reader of REFs. It opens the store only if one of them needs it."""
    return closing(Resolver(lambda: open_reader(db, server), warn, current_settings().prices))


def with_resolver(command: Command) -> Command:
    """Add --db and --server to a command, which gets an open `resolver` in their place."""

    @db_option
    @server_option
    @wraps(command)
    def wrapper(db: StoreLocation, server: str | None, **given: Any) -> None:
        with open_resolver(db, server) as resolver:
            command(resolver=resolver, **given)

    return wrapper


def with_settings(command: Command) -> Command:
    """Add --config to a command, which gets the loaded `settings` in its place."""

    @config_option
    @wraps(command)
    def wrapper(config: Path | None, **given: Any) -> None:
        command(settings=current_settings(), **given)

    return wrapper
