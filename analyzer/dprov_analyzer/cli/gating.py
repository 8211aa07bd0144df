"""The options and the output that `dprov gate` and `dprov run` share."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import Any

import click

from dprov_analyzer.baseline.model import Baseline
from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json, paint, warn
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
from dprov_analyzer.settings import ON_SUSPECT, Settings, load_rules_file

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
        type=options.FiniteRange(0, 1, min_open=True, max_open=True),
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
    options.allow_incomplete_option,
    click.option(
        "--profile",
        type=click.Choice(list(PROFILES), case_sensitive=False),
        help="Align by a frozen v1 profile.",
    ),
    click.option("--rules", type=options.FILE, help="Also apply this v1 JSON rules file."),
    options.config_option,
    options.json_option,
    options.html_option,
    options.markdown_option,
    click.option("--junit", type=options.FILE, help="Write JUnit XML, one test per case."),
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

    @cached_property
    def settings(self) -> Settings:
        """The settings, with these options laid over them."""
        settings = options.current_settings()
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
            more = load_rules_file(self.rules, settings.policy).rules
            settings = replace(settings, rules=replace(settings.rules, rules=(*settings.rules.rules, *more)))
        return settings

    def gate(self, golden: Side, recordings: Path | None = None) -> Gate:
        """Build the gate. It quotes goldens from `recordings`, or else from `tapes` beside the baselines."""
        golden = replace(
            golden, baselines=[_with_text(baseline, recordings) for baseline in golden.baselines]
        )
        return Gate(golden, self.settings, self.allow_incomplete, self.profile, self.expect_runs)

    def report(self, result: GateResult, candidates: Sequence[Run], **more_json: Any) -> None:
        """Print the verdict, and then write the reports. One that cannot be written does not hide it."""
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


def _with_text(baseline: Baseline, recordings: Path | None) -> Baseline:
    folder = recordings or Path(baseline.source).absolute().parent.parent / "tapes"
    if not folder.is_dir():
        return baseline
    from dprov_analyzer.recording.golden_text import with_recorded_text

    return with_recorded_text(baseline, folder)


def with_gate_options(command: options.Command) -> options.Command:
    """Add the options to a command, which gets them as one argument, `gating`."""

    @wraps(command)
    def wrapper(**given: Any) -> None:
        gating = GateOptions(**{field.name: given.pop(field.name) for field in fields(GateOptions)})
        command(gating=gating, **given)

    for option in reversed(_OPTIONS):
        option(wrapper)
    return wrapper
