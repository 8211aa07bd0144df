from pathlib import Path

import click

from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json, warn
from dprov_analyzer.gate.anomalies import find_anomalies
from dprov_analyzer.gate.refs import Resolver
from dprov_analyzer.report.data import finding_data
from dprov_analyzer.report.trail import anomalies_text
from dprov_analyzer.rules import RuleSet
from dprov_analyzer.settings import load_rules_file


@click.command("anomalies")
@options.refs_argument(required=False)
@click.option(
    "--rules",
    "rules_file",
    type=options.FILE,
    help="Apply these rules instead of the settings': v1 JSON, or TOML settings.",
)
@click.option("--evaluate", is_flag=True, help="Apply the rules afresh, ignoring saved results.")
@options.allow_incomplete_option
@options.config_option
@options.with_resolver
@options.json_option
def command(
    refs: tuple[str, ...],
    rules_file: Path | None,
    evaluate: bool,
    allow_incomplete: bool,
    config: Path | None,
    resolver: Resolver,
    as_json: bool,
) -> None:
    """List the runs that break a rule, among the REFs or in the whole store.

    Exit codes: 1 if any does, 3 if there are no runs or one of your rules could not be checked.

    \b
    dprov anomalies label:main
    """
    settings = options.current_settings()
    # With no rules of the user's, the store's own apply.
    rules = settings.rules if config or settings.rules != RuleSet() else None
    if rules_file:
        rules = load_rules_file(rules_file, settings.policy, settings.prices)
    found = find_anomalies(resolver, refs, rules, evaluate=evaluate, allow_incomplete=allow_incomplete)
    for warning in found.warnings:
        warn(warning)
    if as_json:
        echo_json(
            {
                "anomalies": [finding_data(finding) for finding in found.findings],
                "unchecked": None if found.saved else [finding_data(finding) for finding in found.unchecked],
                "run_count": found.run_count,
            }
        )
    else:
        click.echo(anomalies_text(found))
    raise SystemExit(found.exit_code)
