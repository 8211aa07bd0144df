"""The gate's result as Markdown, for a pull request comment or a job summary."""

from collections.abc import Iterator, Sequence
from typing import Any

from dprov_analyzer.compare.findings import Mark, Row
from dprov_analyzer.features.answers.kinds import ANSWER
from dprov_analyzer.figures import first_few
from dprov_analyzer.gate.result import GateResult, Verdict
from dprov_analyzer.report.markdown_text import (
    MAX_ITEMS,
    NAME_WIDTH,
    SENTENCE_WIDTH,
    bullets,
    cause_blocks,
    code,
    diff_block,
    fitted,
    literal,
    one_line,
    prose,
    sentences,
)
from dprov_analyzer.report.reasons import FindingView, Stake
from dprov_analyzer.report.rows import MARK_WORDS, Stakes, excerpt, stake_word
from dprov_analyzer.report.text import counted, shared_start
from dprov_analyzer.report.view import (
    CHANGE_WORDS,
    CLI_NAMES,
    ContextView,
    GateView,
    MetricView,
    OptionNames,
    gate_view,
)
from dprov_otel.dialects.values import as_text

_WORDS_AROUND = 3
_MAX_CASES = 10
_MAX_ROWS = 40

_TITLES = {
    Verdict.PASS: "✅ pass",
    Verdict.REGRESSION: "❌ regression",
    Verdict.INCONCLUSIVE: "⚠️ inconclusive",
}
# A `diff` fence colours lines that start with +, - or !, so only failing rows get one.
_SIGNS = {Mark.REMOVED: "-", Mark.MOVED_FROM: "-", Mark.ADDED: "+", Mark.MOVED_TO: "+"}


def markdown_report(result: GateResult, names: OptionNames = CLI_NAMES) -> str:
    """Write the verdict, its reasons worst first, and what to do next, in at most `MAX_BYTES` of UTF-8."""
    ending = "\n\n".join(["### What to do", sentences(result.advice[:5])]) if result.advice else ""
    return fitted(_blocks(gate_view(result, names)), ending)


def _blocks(view: GateView) -> Iterator[str]:
    """Yield blocks of complete Markdown, so that the report may end after any of them."""
    yield f"## dprov: {_TITLES[view.result.verdict]}{view.suspect_count}"
    yield f"**{view.changes[0].upper()}{view.changes[1:]}.**" if view.contexts else ""
    yield _tally(view)
    yield sentences(view.coverage)
    yield sentences([f"Model calls: {line}" for line in view.model_calls])
    yield sentences([f"Large rise: {rise}" for rise in view.rises])
    yield from cause_blocks(view.causes)
    if view.suite.failing and view.contexts:
        yield f"### {_TITLES[Verdict.REGRESSION]} across the suite"
    yield from _reasons(view.suite, view.names)
    for case in view.contexts:
        if (case.verdict is Verdict.REGRESSION and not case.is_echo) or case.doubts:
            change = f" ({CHANGE_WORDS[case.change]})" if case.change in CHANGE_WORDS else ""
            yield f"### {_TITLES[case.verdict]} in {literal(case.name)}{change}"
            yield from _reasons(case, view.names)
    for title, stake in (("Suspects", Stake.SUSPECT), ("Other routes", Stake.ROUTE)):
        if findings := view.whole.with_stake(stake):
            yield f"### {title}\n\n{_findings(findings, with_context=True)}"
    yield _metrics(view.metrics)
    yield sentences(view.result.notes)
    if tolerated := [*view.whole.with_stake(Stake.NOISE), *view.whole.with_stake(Stake.MINOR)]:
        summary = f"{counted(len(tolerated), 'finding')} not failing the gate"
        yield _folded(summary, _findings(tolerated, with_context=True))
    if passed := [case.name for case in view.contexts if case.verdict is Verdict.PASS]:
        yield _folded(f"{counted(len(passed), 'case')} passed", bullets(list(map(literal, passed))))


def _tally(view: GateView) -> str:
    if not view.contexts:
        return ""
    words = {Verdict.REGRESSION: "regressed", Verdict.INCONCLUSIVE: "inconclusive", Verdict.PASS: "passed"}
    verdicts = ", ".join(
        f"{count:,} {word}" for verdict, word in words.items() if (count := view.verdicts[verdict])
    )
    runs = f"{counted(view.whole.candidate_runs, 'run')} with {counted(view.whole.golden_runs, 'golden run')}"
    return f"{counted(len(view.contexts), 'case')}: {verdicts}. Compared {runs}."


def _reasons(case: ContextView, names: OptionNames) -> Iterator[str]:
    yield sentences(case.doubts)
    own = [view for view in case.own if view.fails]
    # With its cases, a fault of the suite is long enough to be a block of its own.
    yield from (_findings([view]) for view in own if view.cases)
    yield _findings([view for view in own if not view.cases])
    yield case.reference and prose(case.reference)
    if case.answers and case.answers[0] is not None:
        yield "The answers differ in:\n\n" + diff_block(list(_differing_parts(*case.answers)))
    yield case.divergence and prose(case.divergence)
    if case.comparison and case.verdict is Verdict.REGRESSION:
        yield _alignment(case.comparison.rows, case.stakes, names)


def _differing_parts(golden: Any, candidate: Any) -> Iterator[str]:
    """Quote each answer from just before the first word that differs to just after the last."""
    sides = [as_text(answer).split() for answer in (golden, candidate)]
    head = shared_start(*sides)
    tail = shared_start(*(words[head:][::-1] for words in sides))
    for sign, words in zip("-+", sides, strict=True):
        start, end = max(0, head - _WORDS_AROUND), min(len(words), len(words) - tail + _WORDS_AROUND)
        part = ["..."][:start] + words[start:end] + ["..."][: len(words) - end]
        yield f"{sign} {one_line(' '.join(part), SENTENCE_WIDTH)}"


def _findings(findings: Sequence[FindingView], *, with_context: bool = False) -> str:
    items = []
    for view in findings[:MAX_ITEMS]:
        finding = view.finding
        place = f" in {literal(finding.context)}" if with_context and finding.context else ""
        sentence = prose(view.sentence, step="" if finding.kind == ANSWER else finding.step)
        changes = "".join(f"\n  - {code(one_line(text, SENTENCE_WIDTH))}" for text in view.changes)
        items.append(f"**{prose(finding.kind)}** ({view.level}){place}: {sentence}{changes}{_cases(view)}")
    return bullets(items, total=len(findings))


def _cases(view: FindingView) -> str:
    items = []
    for names, said in view.contexts(_MAX_CASES):
        items.append(first_few(list(map(literal, names)), MAX_ITEMS) + (said and ": " + prose(said)))
    return "".join(f"\n  - {item}" for item in items)


def _alignment(rows: Sequence[Row], stakes: Stakes, names: OptionNames) -> str:
    items, cut = excerpt(rows, stakes, _MAX_ROWS, names.diff)
    lines = [_row(rows[item], stakes.get(item)) if isinstance(item, int) else f"  {item}" for item in items]
    return diff_block([*lines, f"  {cut}"] if cut else lines)


def _row(row: Row, stake: Stake | None) -> str:
    steps = [step for step in (row.golden, row.candidate) if step]
    names = " -> ".join(dict.fromkeys(one_line(step.name, NAME_WIDTH) for step in steps))
    label = "  " * min(steps[-1].depth, 10) + names
    sign = _SIGNS.get(row.mark, "!") if stake is Stake.FAILING else " "
    words = ", ".join(
        filter(None, ("" if row.mark is Mark.SAME else MARK_WORDS[row.mark], stake_word(row, stake)))
    )
    return f"{sign} {label}  ({words})" if words else f"{sign} {label}"


def _metrics(metrics: Sequence[MetricView]) -> str:
    lines = [
        f"| {metric.name} | {metric.golden} | {metric.candidate}{flag} |"
        for metric in metrics
        for flag in [" **over budget**" if metric.over_budget else ""]
    ]
    return "\n".join(["| mean per run | golden | now |", "|---|--:|--:|", *lines]) if lines else ""


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"
