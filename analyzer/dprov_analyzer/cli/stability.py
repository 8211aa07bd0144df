import sys

import click

from dprov_analyzer.baseline.learn import learn
from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json, warn
from dprov_analyzer.gate.goldens import unfit
from dprov_analyzer.gate.refs import Resolver
from dprov_analyzer.gate.result import Verdict
from dprov_analyzer.gate.stability import stability_of
from dprov_analyzer.report.stability import stability_data, stability_text
from dprov_analyzer.runs.conversations import conversations
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.playback import fresh
from dprov_analyzer.settings import Settings


@click.command("stability")
@options.refs_argument()
@options.allow_incomplete_option
@options.with_resolver
@options.with_settings
@options.json_option
def command(
    refs: tuple[str, ...],
    allow_incomplete: bool,
    resolver: Resolver,
    settings: Settings,
    as_json: bool,
) -> None:
    """Show what varies among goldens, what would quiet that, and what is not checked.

    \b
    dprov stability label:main
    """
    side = resolver.side(*refs)
    by_context: dict[str, list[Run]] = {}
    for run in fresh(conversations(side.runs)):
        if reason := unfit(run, "golden", allow_incomplete):
            warn(f"left out: {reason}")
        else:
            by_context.setdefault(run.context, []).append(run)
    contexts = [
        *(learn(name, runs, settings.policy) for name, runs in sorted(by_context.items())),
        *side.baselines,
    ]
    stability = stability_of(contexts, settings.policy, settings.fail_on)
    if as_json:
        echo_json(stability_data(stability))
    elif contexts:
        click.echo(stability_text(stability))
    if not contexts:
        warn(side.empty[0] if side.empty else "there is no run to look at")
        sys.exit(Verdict.INCONCLUSIVE.exit_code)
