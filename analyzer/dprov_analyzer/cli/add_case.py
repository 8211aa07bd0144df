import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click

from dprov_analyzer.cases.appending import Addition, add_cases
from dprov_analyzer.cases.good_runs import good_runs_by_input, write_baselines
from dprov_analyzer.cases.new_case import CaseMaker, NewCase
from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json, warn
from dprov_analyzer.errors import RefError
from dprov_analyzer.figures import shorten
from dprov_analyzer.gate.refs import Resolver
from dprov_analyzer.report.text import counted, printable
from dprov_analyzer.runs.model import Run
from dprov_analyzer.settings import Settings

_DEFAULT_LIMIT = 20
_LINE_WIDTH = 200


@click.command("add-case")
@click.argument("ref")
@click.option(
    "--cases",
    "file",
    required=True,
    type=options.FILE,
    help="The JSON Lines or CSV file to add to, or create.",
)
@click.option("--id", "case_id", metavar="NAME", help="Default: the run's context and id.")
@click.option("--input", "given", metavar="TEXT", help="Use this input instead of the run's.")
@click.option("--input-column", metavar="NAME", help="Default: input, or the one that other rows use.")
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(1),
    default=_DEFAULT_LIMIT,
    help=f"Make at most N cases. Default: {_DEFAULT_LIMIT}.",
)
@click.option(
    "--baselines",
    metavar="DIR",
    type=options.FOLDER,
    help="Take the good runs instead: add a case per input, and write its baseline here.",
)
@options.with_settings
@options.with_resolver
@options.json_option
def command(
    ref: str,
    file: Path,
    case_id: str | None,
    given: str | None,
    input_column: str | None,
    limit: int,
    baselines: Path | None,
    settings: Settings,
    resolver: Resolver,
    as_json: bool,
) -> None:
    """Turn a bad run into a test case, which fails until the agent is fixed.

    The row holds the run's input, its source and the rules that it broke. The run does not become a golden.

    \b
    dprov add-case query:anomalous --cases cases.jsonl
    """
    goldens: list[list[Run]] = []
    side = resolver.runs_side(ref, whole=True)
    if not side.runs:
        raise RefError(f"{ref} names no run: {'; '.join(side.empty)}")
    maker = CaseMaker(settings.rules, resolver.reader if side.from_store else None, side.runs)
    if baselines:
        goldens = _good_runs(ref, side.runs, maker, limit)
        runs = [alike[0] for alike in goldens]
    else:
        runs = side.runs if len(side.runs) == 1 else _bad_runs(ref, side.runs, maker, limit)
    if len(runs) > 1 and (case_id is not None or given is not None):
        raise RefError(f"--id and --input are for one run, and {ref} gives {len(runs)} cases")
    cases = _with_input([maker.case(run, given) for run in runs])
    additions = add_cases(file, cases, case_id=case_id, input_column=input_column)
    for warning in _warnings(additions):
        warn(warning)
    written = {}
    if baselines:
        by_case = {addition.id: alike for addition, alike in zip(additions, goldens, strict=True)}
        written = write_baselines(by_case, baselines, settings, warn)
    if as_json:
        more = {"goldens": written} if baselines else {}
        echo_json({"file": os.fspath(file), "cases": list(map(_data, additions)), **more})
    else:
        click.echo("\n".join(map(printable, _lines(additions, file, written))))


def _good_runs(ref: str, runs: Sequence[Run], maker: CaseMaker, limit: int) -> list[list[Run]]:
    if not (groups := good_runs_by_input(runs, maker, limit)):
        raise RefError(
            f"None of the runs of {ref} can be a golden. One has to be complete, show its input, "
            "begin its conversation, and neither fail nor break a rule"
        )
    if left_out := len(runs) - sum(map(len, groups)):
        warn(f"left out {counted(left_out, 'run')}: bad or incomplete ones, later turns, or past --limit")
    return groups


def _bad_runs(ref: str, runs: Sequence[Run], maker: CaseMaker, limit: int) -> list[Run]:
    bad, others = [], []
    for run in runs:
        if maker.is_bad(run):
            bad.append(run)
        elif maker.got_an_error(run):
            others.append(run)
    if bad and others:
        warn(
            f"left out {counted(len(others), 'run')} in which a tool only returned an error, "
            f"such as {others[-1].id}. To add one, give its id"
        )
    if not (bad := bad or others):
        raise RefError(
            f"None of the {len(runs):,} runs of {ref} failed or breaks a rule. To add one anyway, give its id"
        )
    if len(bad) > limit:
        warn(f"{len(bad):,} of the runs went wrong, and --limit takes only the newest {limit:,}")
    return bad[-limit:]


def _with_input(cases: list[NewCase]) -> list[NewCase]:
    """Leave out the runs whose input is unknown, unless that is all of them."""
    usable = [case for case in cases if case.input is not None]
    if usable and (lost := [case.run.id for case in cases if case.input is None]):
        warn(f"left out {counted(len(lost), 'run')} whose input is unknown: {', '.join(lost)}. See --input")
    return usable or cases


def _warnings(additions: Sequence[Addition]) -> Iterator[str]:
    """Yield each warning once, with the cases that it is about."""
    about: dict[str, list[str]] = {}
    for addition in additions:
        for warning in (*addition.case.warnings, *addition.warnings) if addition.is_new else ():
            about.setdefault(warning, []).append(addition.id)
    return (f"{', '.join(ids)}: {warning}" for warning, ids in about.items())


def _data(addition: Addition) -> dict[str, object]:
    case = addition.case
    return {
        "id": addition.id,
        "run_id": case.run.id,
        "added": addition.is_new,
        "anomalies": list(case.rules.values()),
        "row": addition.row,
    }


def _lines(additions: Sequence[Addition], file: Path, goldens: Mapping[str, int]) -> Iterator[str]:
    for addition in additions:
        run, rules = addition.case.run, addition.case.rules
        if not addition.is_new:
            yield f"The case {addition.id} in {file} already covers the run {run.id}."
            continue
        yield f"Added the case {addition.id} to {file}, from the run {run.id}."
        yield from (f"  Must not recur: {shorten(message, _LINE_WIDTH)}" for message in rules.values())
        if addition.id in goldens:
            yield f"  Its baseline has {counted(goldens[addition.id], 'golden')}."
        elif not rules:
            yield "  It expects nothing yet, since no rule tells what went wrong. Add a check to its row."
    if any(addition.is_new and addition.case.rules for addition in additions):
        yield "`dprov run --cases FILE --golden FOLDER` now fails until the agent is fixed."
        yield "Then add --accept, to record goldens. If you have none yet, FOLDER is an empty one."
