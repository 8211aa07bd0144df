import click
from msgspec import to_builtins

from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json, warn
from dprov_analyzer.report.text import counted
from dprov_analyzer.store.opening import StoreLocation, open_store
from dprov_analyzer.store.retention import parse_age, parse_size


@click.command("prune")
@click.option("--older-than", metavar="AGE", help="Delete runs that ended longer ago.")
@click.option("--max-size", metavar="SIZE", help="Delete the oldest runs until the store fits.")
@click.option("--dry-run", is_flag=True, help="Only say what would go; for a size, an estimate.")
@options.db_option
@options.json_option
def command(
    older_than: str | None, max_size: str | None, dry_run: bool, db: StoreLocation, as_json: bool
) -> None:
    """Delete old runs and their spans, unless they are pinned.

    \b
    dprov prune --older-than 30d --max-size 2GB
    """
    if older_than is None and max_size is None:
        raise click.UsageError("Give --older-than, --max-size or both.")
    age = None if older_than is None else parse_age(older_than)
    max_bytes = None if max_size is None else parse_size(max_size)
    with open_store(db, create=False) as store:
        pruned = store.prune(older_than=age, max_bytes=max_bytes, dry_run=dry_run)
        stats = store.stats()
    if as_json:
        echo_json({**to_builtins(pruned), "dry_run": dry_run, "size_bytes": stats.size_bytes})
    else:
        verb = "Would delete" if dry_run else "Deleted"
        pinned = f", {pruned.pinned_runs:,} pinned," if pruned.pinned_runs else ""
        click.echo(
            f"{verb} {counted(pruned.runs, 'run')} ({counted(pruned.spans, 'span')}). "
            f"The store holds {counted(stats.runs, 'run')}{pinned} in {stats.size_bytes / 1e6:,.1f} MB."
        )
    if max_bytes is not None and stats.size_bytes > max_bytes and not dry_run:
        warn(f"the store is still larger than {max_size}: only its tables and pinned runs are left")
