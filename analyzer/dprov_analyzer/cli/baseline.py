from dataclasses import replace
from pathlib import Path

import click

from dprov_analyzer.cli.options import (
    FOLDER,
    allow_incomplete_option,
    case_option,
    config_option,
    db_option,
    dry_run_option,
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
@click.option("--out", metavar="DIR", required=True, type=FOLDER, help="Where to write.")
@case_option
@dry_run_option
@click.option(
    "--force",
    is_flag=True,
    help="Write even from fewer goldens than before, or from some that share no critical step.",
)
@allow_incomplete_option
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
    """Write what golden runs agree on, as one TOML file per case.

    Commit the files, and gate on them with no store. Existing files are learned again, and keep your edits
    and comments.

    \b
    dprov baseline label:main --out baselines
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
