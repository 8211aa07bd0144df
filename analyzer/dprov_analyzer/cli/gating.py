"""The options and the output that `dprov gate` and `dprov run` share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from dprov_analyzer.baseline.model import Baseline
from dprov_analyzer.cli.options import (
    FILE,
    FiniteRange,
    allow_incomplete_option,
    config_option,
    echo_json,
    html_option,
    json_option,
    markdown_option,
    paint,
    warn,
)
from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.compare.v1.profiles import PROFILES
from dprov_analyzer.errors import ServerError
from dprov_analyzer.gate.check import Gate
from dprov_analyzer.gate.refs import Side
from dprov_analyzer.gate.result import GateResult
from dprov_analyzer.report.data import gate_data
from dprov_analyzer.report.files import write_reports
from dprov_analyzer.report.terminal import gate_text
from dprov_analyzer.runs.model import Run
from dprov_analyzer.settings import ON_SUSPECT, Settings, load_settings

_OPTIONS = (
    click.option(
        "--fail-on",
        type=click.Choice(["low", "medium", "high"], case_sensitive=False),
        help="The lowest severity that fails. Default: the settings', else medium.",
    ),
    click.option(
        "--only",
        type=click.Choice(["outcomes", "state-changing"], case_sensitive=False),
        help="Fail only on outcomes and your own rules, and list the routes; or judge only the effects.",
    ),
    click.option(
        "--false-alarm-rate",
        metavar="RATE",
        type=FiniteRange(0, 1, min_open=True, max_open=True),
        help="How often a noisy suite may fail with nothing changed. Default: the settings', else 0.05.",
    ),
    click.option(
        "--on-suspect",
        type=click.Choice(ON_SUSPECT, case_sensitive=False),
        help="The verdict on a suspect that cannot be run again. Default: the settings', else pass.",
    ),
    click.option(
        "--expect-runs", metavar="N", type=click.IntRange(1), help="Fewer candidate runs are inconclusive."
    ),
    allow_incomplete_option,
    click.option(
        "--profile",
        type=click.Choice(list(PROFILES), case_sensitive=False),
        help="Align by a frozen v1 profile.",
    ),
    click.option("--rules", type=FILE, help="Also apply this v1 JSON rules file."),
    config_option,
    json_option,
    html_option,
    markdown_option,
    click.option("--junit", type=FILE, help="Write JUnit XML, one test per case."),
    click.option("--publish", metavar="URL", help="Send the verdict to an OTLP/HTTP endpoint."),
)


@dataclass(frozen=True)
class GateOptions:
    fail_on: str | None
    only: str | None
    false_alarm_rate: float | None
    on_suspect: str | None
    expect_runs: int | None
    allow_incomplete: bool
    profile: str | None
    rules: Path | None
    config: Path | None
    as_json: bool
    html: Path | None
    markdown: Path | None
    junit: Path | None
    publish: str | None

    def settings(self) -> Settings:
        """Read the settings file, with these options laid over it."""
        settings = load_settings(self.config)
        if self.fail_on:
            settings = replace(settings, fail_on=Severity[self.fail_on.upper()])
        if self.false_alarm_rate:
            settings = replace(settings, false_alarm_rate=self.false_alarm_rate)
        if self.on_suspect:
            settings = replace(settings, on_suspect=self.on_suspect)
        if self.only == "outcomes":
            settings = replace(settings, only_outcomes=True)
        elif self.only:
            settings = replace(settings, policy=replace(settings.policy, only_state_changing=True))
        if self.rules:
            from dprov_analyzer.settings import load_rules_file

            more = load_rules_file(self.rules, settings.policy).rules
            settings = replace(settings, rules=replace(settings.rules, rules=(*settings.rules.rules, *more)))
        return settings

    def gate(self, golden: Side, recordings: Path | None = None) -> Gate:
        """Build the gate. It quotes goldens from `recordings`, or else from `tapes` beside the baselines."""
        golden = replace(golden, baselines=[_quotable(baseline, recordings) for baseline in golden.baselines])
        return Gate(golden, self.settings(), self.allow_incomplete, self.profile, self.expect_runs)

    def report(self, result: GateResult, candidates: Sequence[Run], **more_json: Any) -> None:
        """Print the verdict first, so that a report that cannot be written does not hide it."""
        if self.as_json:
            echo_json(gate_data(result) | more_json)
        else:
            click.echo(gate_text(result, paint()))
        write_reports(result, html=self.html, markdown=self.markdown, junit=self.junit)
        if self.publish:
            from dprov_analyzer.report.events import publish_verdict

            try:
                publish_verdict(result, candidates, self.publish)
            except ServerError as error:
                warn(str(error))


def _quotable(baseline: Baseline, recordings: Path | None) -> Baseline:
    folder = recordings or Path(baseline.source).absolute().parent.parent / "tapes"
    if not folder.is_dir():
        return baseline
    from dprov_analyzer.recording.golden_text import with_recorded_text

    return with_recorded_text(baseline, folder)


def gate_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which gets them as one argument, `options`."""

    @wraps(command)
    def with_options(**given: Any) -> None:
        options = GateOptions(**{field.name: given.pop(field.name) for field in fields(GateOptions)})
        command(options=options, **given)

    decorated: Callable[..., None] = with_options
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
