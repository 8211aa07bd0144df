import click

from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json, warn
from dprov_analyzer.gate.refs import Resolver
from dprov_analyzer.report.trail import edges_text, explanation_text
from dprov_analyzer.runs.lineage import Graph, find_steps


@click.command("explain")
@click.argument("ref")
@click.argument("step", required=False)
@options.with_resolver
@options.json_option
def command(ref: str, step: str | None, resolver: Resolver, as_json: bool) -> None:
    """Show what led to a step and what it led to.

    STEP is a name, a seq or a span id. Without it, every edge is listed. An edge is inferred
    where there is no link, but an argument holds an earlier step's result.

    \b
    dprov explain context:refunds decide
    """
    run = resolver.one_run(ref)
    graph = Graph(run)
    for reason in dict.fromkeys(graph.refused):
        warn(f"left out: {reason}")
    if step is None:
        data: object = {"run_id": run.id, "edges": graph.edges}
        text = edges_text(run.id, graph.edges)
    else:
        *earlier, last = find_steps(run, step)
        if earlier:
            warn(f"{last.name} ran {len(earlier) + 1} times, and this is the last. Give a seq for another.")
        data = explanation = graph.explain(last)
        text = explanation_text(explanation)
    if as_json:
        echo_json(data)
    else:
        click.echo(text)
