from dataclasses import replace
from pathlib import Path

import click

from dprov_analyzer.cli.options import (
    config_option,
    db_option,
    echo_json,
    json_option,
    resolver,
    server_option,
    warn,
)
from dprov_analyzer.errors import RefError
from dprov_analyzer.gate.baseline_writing import plan_baselines
from dprov_analyzer.report.stability import plan_data, plan_lines
from dprov_analyzer.report.text import printable
from dprov_analyzer.runner.case_names import pick_contexts
from dprov_analyzer.settings import load_settings
from dprov_analyzer.store.opening import StoreLocation


@click.command("baseline")
@click.argument("refs", metavar="REF...", nargs=-1, required=True)
@click.option(
    "--out",
    metavar="DIR",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write in.",
)
@click.option(
    "--case",
    "patterns",
    metavar="GLOB",
    multiple=True,
    help="Write only the cases with this name, or that match it. Repeatable.",
)
@click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing.")
@click.option(
    "--force",
    is_flag=True,
    help="Write even from fewer goldens than before, or from some that share no critical step.",
)
@click.option("--allow-incomplete", is_flag=True, help="Learn from runs that lack spans all the same.")
@db_option
@server_option
@config_option
@json_option
def command(
    refs: tuple[str, ...],
    out: Path,
    patterns: tuple[str, ...],
    dry_run: bool,
    force: bool,
    allow_incomplete: bool,
    db: StoreLocation,
    server: str | None,
    config: Path | None,
    as_json: bool,
) -> None:
    """Write what golden runs agree on, as one TOML file for each case.

    Commit the files, and gate on them with no store. A file that is there already is learned again from these
    runs, and keeps your edits and comments.

    \b
    dprov baseline label:main --out baselines
    dprov baseline label:pr --case 'refund-*' --out baselines
    dprov baseline golden-1.json golden-2.json golden-3.json --out baselines
    """
    settings = load_settings(config)
    with resolver(db, server) as reader:
        side = reader.runs_side(*refs)
    if faults := side.empty + side.damaged:
        raise RefError(f"No baseline was written: {faults[0]}.")
    picked = pick_contexts([run.context for run in side.runs], patterns, ", ".join(refs))
    runs = [run for run in side.runs if run.context in picked]
    plan = plan_baselines(runs, out, settings, allow_incomplete=allow_incomplete, force=force)
    if patterns:
        plan = replace(plan, untouched=())
    if not dry_run:
        plan.write()
    for warning in plan.warnings:
        warn(warning)
    if as_json:
        echo_json(plan_data(plan))
        return
    click.echo("\n".join(plan_lines(plan)))
    for path in plan.untouched:
        click.echo(printable(f"no run    {path} (left as it is)"))
    if dry_run:
        click.echo("This was a dry run: nothing was written.")
    elif any(update.goldens == 1 for update in plan.updates):
        click.echo("One golden shows nothing of the agent's noise. If the agent varies, give three or more.")
