from dataclasses import replace
from pathlib import Path

import click

from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json, warn
from dprov_analyzer.errors import RefError
from dprov_analyzer.gate.baseline_writing import plan_baselines
from dprov_analyzer.gate.refs import Resolver
from dprov_analyzer.report.stability import plan_data, plan_lines
from dprov_analyzer.report.text import printable
from dprov_analyzer.runner.case_names import pick_contexts
from dprov_analyzer.settings import Settings


@click.command("baseline")
@options.refs_argument()
@click.option("--out", metavar="DIR", required=True, type=options.FOLDER, help="Where to write.")
@options.case_option
@options.dry_run_option
@click.option(
    "--force",
    is_flag=True,
    help="Write even from fewer goldens than before, or from some that share no critical step.",
)
@options.allow_incomplete_option
@options.with_resolver
@options.with_settings
@options.json_option
def command(
    refs: tuple[str, ...],
    out: Path,
    patterns: tuple[str, ...],
    dry_run: bool,
    force: bool,
    allow_incomplete: bool,
    resolver: Resolver,
    settings: Settings,
    as_json: bool,
) -> None:
    """Write what golden runs agree on, as one TOML file per case.

    Commit the files, and gate on them with no store. Existing files are learned again, and keep your edits
    and comments.

    \b
    dprov baseline label:main --out baselines
    """
    side = resolver.runs_side(*refs)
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
