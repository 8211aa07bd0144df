import click

from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json, exit_if_empty, paint, warn
from dprov_analyzer.gate.pairs import diff_sides
from dprov_analyzer.gate.refs import Resolver
from dprov_analyzer.report.data import comparison_data, finding_data
from dprov_analyzer.report.diff_text import comparison_text
from dprov_analyzer.settings import Settings


@click.command("diff")
@click.argument("golden")
@click.argument("candidate")
@options.with_resolver
@options.with_settings
@options.json_option
def command(golden: str, candidate: str, resolver: Resolver, settings: Settings, as_json: bool) -> None:
    """Show how a run differs from another, without judging it.

    Of several runs, it takes each context's newest.

    \b
    dprov diff label:main label:my-branch
    """
    sides = resolver.runs_side(golden), resolver.runs_side(candidate)
    exit_if_empty(*sides)
    comparisons = diff_sides(*sides, settings.policy)
    contexts = [{run.context for run in side.runs} for side in sides]
    if max(map(len, contexts)) > 1:
        for ref, own, other in zip((golden, candidate), contexts, reversed(contexts), strict=True):
            if alone := sorted(own - other):
                warn(f"not compared, since only {ref} has them: {', '.join(alone)}")
    if as_json:
        findings = [finding_data(finding) for pair in comparisons for finding in pair.findings]
        echo_json({"findings": findings, "comparisons": [comparison_data(pair) for pair in comparisons]})
    else:
        click.echo("\n\n".join(comparison_text(pair, paint()) for pair in comparisons))
