"""What every form of `dprov compare` says. The forms add only their own layout and escaping."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Final

from msgspec import Struct, structs

from dprov_analyzer import figures
from dprov_analyzer.compare.findings import Affects, Finding, Row, Status
from dprov_analyzer.gate.lineup import Contender, Lineup
from dprov_analyzer.gate.result import CaseChange, ContextResult, Metric, Verdict
from dprov_analyzer.report.redaction import redacted
from dprov_analyzer.report.text import brief, counted
from dprov_analyzer.report.view import listed_causes
from dprov_otel.sharing import redact_data, redact_text

# What can become of a case, worst first: each `CaseChange`, and two states that the gate has no word for.
WORDS: Final = {
    CaseChange.OUTCOME.value: "changed outcome",
    CaseChange.UNSETTLED.value: "may have changed",
    "not_run": "not run",
    CaseChange.ROUTE.value: "another route",
    "no_goldens": "no goldens",
    CaseChange.SAME.value: "same",
}
_KEPT: Final = (CaseChange.SAME.value, CaseChange.ROUTE.value)


class CaseCell(Struct, frozen=True):
    """What became of one case under one candidate."""

    # A key of `WORDS`.
    change: str
    runs: int = 0
    runs_that_differ: int = 0
    reasons: Sequence[str] = ()
    # From the pair of runs that shows it best. A baseline file has no run, and may have no answer.
    run_id: str = ""
    golden_id: str = ""
    answer: Any = None
    golden_answer: Any = None
    effects: Sequence[Row] = ()

    @property
    def keeps_outcome(self) -> bool:
        return self.change in _KEPT

    @property
    def text(self) -> str:
        is_partial = 0 < self.runs_that_differ < self.runs
        return WORDS[self.change] + (f" in {self.runs_that_differ:,} of {self.runs:,}" if is_partial else "")


class CaseRow(Struct, frozen=True):
    name: str
    input: Any
    cells: Sequence[CaseCell]

    @property
    def differs(self) -> bool:
        return any(cell.change != CaseChange.SAME for cell in self.cells)


class Column(Struct, frozen=True):
    ref: str
    name: str
    verdict: Verdict
    runs: int
    # How many cases have each key of `WORDS`.
    changes: Counter[str]
    causes: Sequence[str]
    # The failures and doubts that belong to no one case.
    objections: Sequence[str]
    # Means per run, by name. The measures are cost, tokens and duration.
    scores: dict[str, Metric]
    measures: dict[str, Metric]

    @property
    def kept(self) -> int:
        return sum(self.changes[change] for change in _KEPT)

    @property
    def cases(self) -> int:
        return self.changes.total() - self.changes["no_goldens"]

    @property
    def keeps_all(self) -> bool:
        """Whether it passes, and leaves no suspect of an outcome open."""
        return self.verdict is Verdict.PASS and self.kept == self.cases

    @property
    def verdict_word(self) -> str:
        return "suspect" if self.verdict is Verdict.PASS and not self.keeps_all else self.verdict.value


class FigureRow(Struct, frozen=True):
    """One line of the table of figures."""

    title: str
    golden: str
    # For each column, its value and its trend against the goldens of its cases.
    cells: Sequence[tuple[str, str]]


class LineupView(Struct, frozen=True):
    golden: str
    verdict: Verdict
    columns: Sequence[Column]
    # Those that differ come first.
    rows: Sequence[CaseRow]
    measures: Sequence[FigureRow]

    @property
    def headline(self) -> str:
        keeping = [column for column in self.columns if column.keeps_all]
        if not keeping:
            is_open = any(column.verdict is not Verdict.REGRESSION for column in self.columns)
            return "No candidate is shown to keep every outcome" if is_open else "No candidate passes"
        names = figures.first_few([column.name for column in keeping], 4)
        return f"{names} {'keep' if keeping[1:] else 'keeps'} every outcome{_saving(keeping)}"

    @property
    def extent(self) -> str:
        return f"{counted(len(self.rows), 'case')} against {self.golden}"

    @property
    def advice(self) -> list[str]:
        """Say how to settle the suspects, which a comparison cannot run again."""
        return [
            f"To settle what may have changed in {column.name}, run it with "
            "`dprov run --golden REF --only outcomes --max-reruns 12`."
            for column in self.columns
            if column.changes[CaseChange.UNSETTLED.value] and column.verdict is not Verdict.REGRESSION
        ]


def _saving(columns: Sequence[Column]) -> str:
    """Name the cheapest: by cost if that is known for all, or else by tokens."""
    for name in ("cost", "tokens"):
        ratios = {
            column.name: metric.candidate / metric.golden
            for column in columns
            if (metric := column.measures[name]).golden and metric.candidate is not None
        }
        if len(ratios) == len(columns):
            best = min(ratios, key=ratios.__getitem__)
            if (saved := 1 - ratios[best]) < 0.01:
                return ""
            share = f"{figures.percent(saved)} of the {name}"
            return f"; {best} saves most, {share}" if columns[1:] else f", and saves {share}"
    return ""


def lineup_view(lineup: Lineup) -> LineupView:
    """Build the view of a comparison, redacted since these reports are made to be shared."""
    contenders = [_redacted(contender) for contender in lineup.contenders]
    # Keyed by the real names, since two may be redacted to the same text.
    cases = [
        {case.context: copy for case, copy in zip(real.result.contexts, shown.result.contexts, strict=True)}
        for real, shown in zip(lineup.contenders, contenders, strict=True)
    ]
    with_goldens = {name for own in cases for name, case in own.items() if case.golden_runs}
    rows = []
    for name in {name for own in cases for name in own}:
        results = [own.get(name) for own in cases]
        cells = [
            _cell(contender, case, name, has_goldens=name in with_goldens)
            for contender, case in zip(contenders, results, strict=True)
        ]
        inputs = (case.comparison.candidate.input for case in results if case and case.comparison)
        rows.append(CaseRow(redact_text(name), redact_data(next(inputs, None)), cells))
    rows.sort(key=lambda row: (sorted(list(WORDS).index(cell.change) for cell in row.cells), row.name))
    names = _names([contender.ref for contender in contenders])
    columns = [
        _column(contender, name, [row.cells[index] for row in rows])
        for index, (contender, name) in enumerate(zip(contenders, names, strict=True))
    ]
    return LineupView(redact_text(lineup.golden), lineup.verdict, columns, rows, list(_measures(columns)))


def _redacted(contender: Contender) -> Contender:
    """Redact all parts in one pass, since a message may quote what only an argument shows to be secret."""
    parts = contender.ref, contender.result, contender.scores, list(contender.effects.values())
    ref, result, scores, effects = redacted(parts)
    by_case = dict(zip(contender.effects, effects, strict=True))
    return structs.replace(contender, ref=ref, result=result, scores=scores, effects=by_case)


def _names(refs: Sequence[str]) -> Sequence[str]:
    short = [ref.removeprefix("label:") or ref for ref in refs]
    return short if len(set(short)) == len(refs) else refs


def _cell(contender: Contender, case: ContextResult | None, name: str, *, has_goldens: bool) -> CaseCell:
    if case is None or not case.candidate_runs:
        return CaseCell("not_run" if has_goldens else "no_goldens")
    change = case.change
    runs = case.runs_with_other_route if change is CaseChange.ROUTE else case.runs_with_other_outcome
    reasons = [_reason(finding) for finding in case.findings if _explains(finding, change, contender)]
    cell = CaseCell(
        change.value if has_goldens or change is CaseChange.OUTCOME else "no_goldens",
        case.candidate_runs,
        0 if change is CaseChange.SAME else runs,
        list(dict.fromkeys(reasons or case.doubts)),
    )
    if not (pair := case.comparison):
        return cell
    return structs.replace(
        cell,
        run_id=pair.candidate.id,
        golden_id=pair.golden.id if pair.golden.spans else "",
        answer=pair.candidate.answer,
        golden_answer=pair.golden.answer if pair.golden.spans else case.golden_answer,
        effects=contender.effects[name],
    )


def _reason(finding: Finding) -> str:
    changes = (change for change in finding.changes if not change.in_result and change.path)
    values = [
        f"{brief(change.old)} -> {brief(change.new)}"
        for change in changes
        if None not in (change.old, change.new)
    ]
    return f"{finding.message} ({values[0]})" if values else finding.message


def _explains(finding: Finding, change: CaseChange, contender: Contender) -> bool:
    """Whether the finding is a reason for what became of its case."""
    if change is CaseChange.ROUTE:
        is_listed = finding.status is Status.ALLOWED and finding.affects is Affects.ROUTE
        return finding.fails or (is_listed and finding.severity >= contender.result.fail_on)
    return finding.fails or (change is CaseChange.UNSETTLED and finding.status is Status.SUSPECT)


def _column(contender: Contender, name: str, cells: Sequence[CaseCell]) -> Column:
    result = contender.result
    in_cases = {finding.topic for case in result.contexts for finding in case.findings if finding.fails}
    across = (finding for finding in result.suite_findings if finding.rule or finding.topic not in in_cases)
    return Column(
        contender.ref,
        name,
        result.verdict,
        sum(cell.runs for cell in cells),
        Counter(cell.change for cell in cells),
        [cause.message for cause in listed_causes(result)],
        [*(finding.message for finding in across if finding.fails), *result.suite_doubts],
        {score.name: score for score in contender.scores},
        {metric.name: metric for metric in contender.measures},
    )


def _measures(columns: Sequence[Column]) -> Iterator[FigureRow]:
    """Make the table of figures. The goldens' values come from the first column with the most cases."""
    fullest = sorted(range(len(columns)), key=lambda index: columns[index].changes["not_run"])

    def measure(title: str, unit: str, metrics: Sequence[Metric]) -> FigureRow:
        golden = next((value for index in fullest if (value := metrics[index].golden) is not None), None)
        cells = [(_amount(unit, metric.candidate), _trend(unit, metric)) for metric in metrics]
        return FigureRow(title, _amount(unit, golden), cells)

    for name in dict.fromkeys(name for column in columns for name in column.scores):
        unknown = Metric(name, None, None)
        yield measure(f"Score {name}", "score", [column.scores.get(name, unknown) for column in columns])
    for name in dict.fromkeys(name for column in columns for name in column.measures):
        yield measure(f"{name.capitalize()} a run", name, [column.measures[name] for column in columns])


def _amount(unit: str, value: float | None) -> str:
    return "unknown" if value is None else figures.amount(unit, value)


def _trend(unit: str, metric: Metric) -> str:
    if unit != "score" or metric.golden is None or metric.candidate is None:
        return figures.trend(unit, metric.golden, metric.candidate)
    change = round(metric.candidate - metric.golden, 2)
    return f"{change:+g}".replace("-", "\N{MINUS SIGN}") if change else ""


def lineup_data(view: LineupView) -> dict[str, Any]:
    """Give the comparison as JSON. Its fields are part of the interface: add to them, and rename none."""
    return {
        "verdict": view.verdict,
        "golden": view.golden,
        "candidates": [_column_data(column) for column in view.columns],
        "cases": [
            {"context": row.name, "candidates": [_cell_data(cell) for cell in row.cells]} for row in view.rows
        ],
    }


def _column_data(column: Column) -> dict[str, Any]:
    def means(metrics: dict[str, Metric]) -> dict[str, Any]:
        return {name: {"golden": mean.golden, "candidate": mean.candidate} for name, mean in metrics.items()}

    return {
        "ref": column.ref,
        "verdict": column.verdict,
        "runs": column.runs,
        "cases": column.cases,
        "outcomes_kept": column.kept,
        "changes": {change: column.changes[change] for change in WORDS},
        "what_changed": column.causes,
        "objections": column.objections,
        "scores": means(column.scores),
        **means(column.measures),
    }


def _cell_data(cell: CaseCell) -> dict[str, Any]:
    fields = ("change", "runs", "runs_that_differ", "reasons", "answer", "golden_answer")
    return {field: getattr(cell, field) for field in fields} | {"run_id": cell.run_id or None}
