"""python -m benchmarks [ROW...]"""

import os
import platform
import sqlite3
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks import databases
from benchmarks.figures import Figure, Ratio
from benchmarks.rows import (
    drift,
    gating,
    importing,
    ingest,
    ingest_stages,
    large_store,
    playback,
    postgres,
    querying,
    store_growth,
    suite,
    tracing,
)
from benchmarks.setting import Setting

ROWS: dict[str, Callable[[Setting], Iterator[Figure]]] = {
    "ingest": ingest.agent_traffic,
    "ingest-stages": ingest_stages.per_span,
    "frameworks": ingest.framework_traffic,
    "large-trace": ingest.large_trace,
    "draining": ingest.draining,
    "memory": ingest.memory,
    "postgres": postgres.mingled_traffic,
    "slow-runs": postgres.slow_runs,
    "import": importing.json_lines,
    "gate": gating.beside_the_peer,
    "gate-growth": gating.growth,
    "startup": gating.startup,
    "query": querying.page_and_count,
    "drift": drift.two_releases,
    "million-sqlite": partial(large_store.reads, databases.sqlite),
    "million-postgres": partial(large_store.reads, databases.postgres),
    "store-growth": store_growth.reads,
    "processor": tracing.processor,
    "traced": tracing.decorator,
    "traced-failure": tracing.deep_failure,
    "suite": suite.statistics,
    "playback": playback.per_call,
}


@click.command(epilog=f"Rows: {', '.join(ROWS)}.")
@click.argument("rows", metavar="[ROW]...", nargs=-1, type=click.Choice(list(ROWS)))
@click.option("--scale", default=1.0, type=click.FloatRange(0, min_open=True), help="Multiplies the sizes.")
@click.option("--peers/--no-peers", default=True, help="Install and measure Phoenix and DProvenanceKit.")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dprov-benchmarks"),
    show_default=True,
    help="Keeps the peers' environments. Stores are written here too, so it should be on a real disk.",
)
def main(rows: tuple[str, ...], scale: float, peers: bool, cache: Path) -> None:
    """Measure these rows, or all, and print each ratio beside its target. Needs Linux."""
    if platform.system() != "Linux":
        raise click.UsageError("The benchmarks read /proc, so they need Linux.")
    click.echo(_machine())
    cache.mkdir(parents=True, exist_ok=True)
    missed = []
    for row in rows or ROWS:
        click.echo(f"\n{row}")
        with TemporaryDirectory(dir=cache) as folder:
            for figure in ROWS[row](Setting(Path(folder), cache, scale, peers)):
                click.echo(f"  {figure}")
                if isinstance(figure, Ratio) and not figure.is_met:
                    missed.append(f"{row}: {figure.name}")
    click.echo(
        "\nMissed:\n  " + "\n  ".join(missed) if missed else "\nEvery target that was measured is met."
    )


def _machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), "unknown CPU")
    return (
        f"{model}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    )


if __name__ == "__main__":
    main()
