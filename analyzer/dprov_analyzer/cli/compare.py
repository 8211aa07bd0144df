import sys
from pathlib import Path

import click

from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json, exit_if_empty, paint
from dprov_analyzer.gate.check import Gate
from dprov_analyzer.gate.lineup import line_up
from dprov_analyzer.gate.refs import Resolver
from dprov_analyzer.output import write_whole
from dprov_analyzer.report.lineup import lineup_data, lineup_view
from dprov_analyzer.report.lineup_text import lineup_markdown, lineup_text
from dprov_analyzer.settings import Settings


@click.command("compare")
@options.refs_argument()
@click.option(
    "--golden", metavar="REF", multiple=True, required=True, help="Known good runs, or baselines. Repeatable."
)
@options.allow_incomplete_option
@options.with_settings
@options.with_resolver
@options.json_option
@options.html_option
@options.markdown_option
def command(
    refs: tuple[str, ...],
    golden: tuple[str, ...],
    allow_incomplete: bool,
    settings: Settings,
    resolver: Resolver,
    as_json: bool,
    html: Path | None,
    markdown: Path | None,
) -> None:
    """Show which of several models or prompts keep every outcome, and what each saves.

    Each REF is judged as by `dprov gate --only outcomes`. --html shows answers and effects side by side.

    \b
    Exit codes: 0 one passes, 1 all are regressions, 2 bad usage or input, 3 otherwise.

    \b
    dprov compare --golden baselines label:small label:tiny
    """
    gate = Gate(resolver.side(*golden), settings, allow_incomplete)
    candidates = [resolver.runs_side(ref, whole=True) for ref in dict.fromkeys(refs)]
    exit_if_empty(gate.golden, *candidates)
    view = lineup_view(line_up(gate, candidates))
    if as_json:
        echo_json(lineup_data(view))
    else:
        click.echo(lineup_text(view, paint()))
    if html:
        from dprov_analyzer.report.html.lineup import lineup_html

        write_whole(html, lineup_html(view))
    if markdown:
        write_whole(markdown, lineup_markdown(view))
    sys.exit(view.verdict.exit_code)
