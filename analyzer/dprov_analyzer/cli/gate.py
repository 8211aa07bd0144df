import sys

import click

from dprov_analyzer.cli import options
from dprov_analyzer.cli.gating import GateOptions, with_gate_options
from dprov_analyzer.gate.refs import Resolver


@click.command("gate")
@options.golden_option
@click.option("--candidate", metavar="REF", multiple=True, help="The runs to judge. Repeatable.")
@click.option("--golden-context", metavar="NAME", help="Short for --golden context:NAME.")
@click.option("--candidate-context", metavar="NAME", help="Short for --candidate context:NAME.")
@click.option(
    "--wait",
    metavar="SECONDS",
    type=options.FiniteRange(0),
    default=0,
    help="Give spans this long to arrive. A pass ends it after six quiet seconds.",
)
@options.with_resolver
@with_gate_options
def command(
    golden: tuple[str, ...],
    candidate: tuple[str, ...],
    golden_context: str | None,
    candidate_context: str | None,
    wait: float,
    resolver: Resolver,
    gating: GateOptions,
) -> None:
    """Judge candidate runs against goldens, and fail on a regression.

    A REF is a trace file, a baseline file, a folder of either, a run id or its prefix, context:NAME (its
    newest run), label:NAME (its runs of the newest revision) or query:TEXT (the stored runs that match).

    \b
    Exit codes: 0 pass, 1 regression, 2 bad usage or input, 3 inconclusive.

    \b
    dprov gate --golden baselines/ --candidate label:my-branch --html report.html
    """
    goldens = _refs("golden", golden, golden_context)
    candidates = _refs("candidate", candidate, candidate_context)
    gate = gating.gate(resolver.side(*goldens))
    side, result = gate.wait(lambda: resolver.runs_side(*candidates, whole=True), wait)
    gating.report(result, side.runs)
    sys.exit(result.verdict.exit_code)


def _refs(side: str, refs: tuple[str, ...], context: str | None) -> tuple[str, ...]:
    if context is not None:
        refs += (f"context:{context}",)
    if not refs:
        raise click.UsageError(f"Missing option '--{side}'.")
    return refs
