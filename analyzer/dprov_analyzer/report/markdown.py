"""The gate's result as Markdown, for a pull request comment or a job summary.

Users' text goes into code spans and fences. Backslashes would stop Markdown, but not the mentions, issue
links and emoji that GitHub and GitLab look for afterwards.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from dprov_analyzer.compare.findings import Comparison, Finding, Mark, Row
from dprov_analyzer.gate.result import ContextResult, GateResult, Metric, Verdict
from dprov_analyzer.report.diff_text import change_texts
from dprov_analyzer.report.text import counted, printable, shorten

# GitHub refuses a comment of more than 65,536 characters. The rest is room for what CI adds.
MAX_BYTES = 60_000
_MAX_ITEMS = 20
_MAX_ROWS = 40
_ROWS_AROUND_A_CHANGE = 2
_NAME_WIDTH = 100
_SENTENCE_WIDTH = 500

_TITLES = {
    Verdict.PASS: "✅ pass",
    Verdict.REGRESSION: "❌ regression",
    Verdict.INCONCLUSIVE: "⚠️ inconclusive",
}
_CUT_SHORT = "*The rest does not fit here. The HTML and JSON reports have all of it.*"
_QUOTED_CODE = r"`[^`\s][^`]*`"
_WORD = re.compile(rf"\(?{_QUOTED_CODE}\)?[.,:;]?(?!\S)|\S+")
# A word or number that means nothing to Markdown or to a forge, which links what looks like a commit id.
_PLAIN_WORD = re.compile(
    rf"""[("']?(?![0-9a-fA-F]{{7}})(?:[A-Za-z]+(?:['-][A-Za-z]+)*|[0-9]+(?:[.,][0-9]+)*%?|{_QUOTED_CODE})"""
    r"""["']?\)?[.,:;?]?"""
)
_LIST_NUMBER = re.compile(r"^([0-9]+)(?=[.)])")
# A `diff` fence colours lines that start with +, - or !.
_ROW_LOOKS = {
    Mark.SAME: (" ", ""),
    Mark.CHANGED: ("!", "changed"),
    Mark.FAILED: ("!", "failed"),
    Mark.SUBSTITUTED: ("!", "substituted"),
    Mark.REMOVED: ("-", "removed"),
    Mark.ADDED: ("+", "added"),
    Mark.MOVED_FROM: ("-", "moved from here"),
    Mark.MOVED_TO: ("+", "moved to here"),
}


def markdown_report(result: GateResult) -> str:
    """The verdict, its reasons worst first, and what to do next, in at most `MAX_BYTES` of UTF-8."""
    ending = "\n\n".join(["### What to do", _sentences(result.advice[:5])]) if result.advice else ""
    room = MAX_BYTES - len(f"{ending}{_CUT_SHORT}".encode()) - 8
    blocks = []
    for block in filter(None, _blocks(result)):
        room -= len(block.encode()) + 2
        if room < 0:
            blocks.append(_CUT_SHORT)
            break
        blocks.append(block)
    return "\n\n".join(filter(None, [*blocks, ending])) + "\n"


def _blocks(result: GateResult) -> Iterator[str]:
    """Each is whole Markdown, so the report may end after any of them."""
    yield f"## dprov: {_TITLES[result.verdict]}"
    yield _tally(result.contexts)
    yield _sentences(result.suite_doubts)
    yield _findings([finding for finding in result.suite_findings if result.fails(finding)])
    for context in result.contexts:
        if context.verdict is Verdict.REGRESSION or context.doubts:
            yield from _context(context, result)
    yield _metrics(result.metrics)
    yield _sentences(result.notes)
    if tolerated := [finding for finding in result.findings if not result.fails(finding)]:
        summary = f"{counted(len(tolerated), 'finding')} not failing the gate"
        yield _folded(summary, _findings(tolerated, with_context=True))
    if passed := [context.context for context in result.contexts if context.verdict is Verdict.PASS]:
        yield _folded(f"{counted(len(passed), 'context')} passed", _list(list(map(_name, passed))))


def _tally(contexts: Sequence[ContextResult]) -> str:
    if not contexts:
        return ""
    words = {Verdict.REGRESSION: "regressed", Verdict.INCONCLUSIVE: "inconclusive", Verdict.PASS: "passed"}
    counts = {word: sum(each.verdict is verdict for each in contexts) for verdict, word in words.items()}
    verdicts = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    candidates = counted(sum(each.candidate_runs for each in contexts), "run")
    goldens = counted(sum(each.golden_runs for each in contexts), "golden run")
    return f"{counted(len(contexts), 'context')}: {verdicts}. Compared {candidates} with {goldens}."


def _context(context: ContextResult, result: GateResult) -> Iterator[str]:
    yield f"### {_TITLES[context.verdict]} in {_name(context.context)}"
    yield _sentences(context.doubts)
    yield _findings([finding for finding in context.findings if result.fails(finding)])
    if context.comparison and context.verdict is Verdict.REGRESSION:
        yield _alignment(context.comparison)


def _findings(findings: Sequence[Finding], *, with_context: bool = False) -> str:
    items = []
    for finding in findings[:_MAX_ITEMS]:
        place = f" in {_name(finding.context)}" if with_context and finding.context else ""
        standing = f"{finding.severity}, within noise" if finding.within_noise else str(finding.severity)
        evidence = f" ({finding.evidence})" if finding.evidence not in finding.message else ""
        sentence = _prose(f"{finding.message}{evidence}", step=finding.step)
        changes = "".join(f"\n  - {_code(_line(text, _SENTENCE_WIDTH))}" for text in change_texts(finding))
        items.append(f"**{_prose(finding.kind)}** ({standing}){place}: {sentence}{changes}")
    return _list(items, total=len(findings))


def _alignment(comparison: Comparison) -> str:
    rows = comparison.rows
    changed = [index for index, row in enumerate(rows) if row.mark is not Mark.SAME]
    reach = range(-_ROWS_AROUND_A_CHANGE, _ROWS_AROUND_A_CHANGE + 1)
    shown = {index + offset for index in changed for offset in reach}
    if not shown:
        return ""
    lines: list[str] = []
    for is_shown, group in groupby(range(len(rows)), key=shown.__contains__):
        stretch = [rows[index] for index in group]
        if is_shown or len(stretch) == 1:
            lines += map(_row, stretch)
        else:
            lines.append(f"  ... {len(stretch):,} equal steps")
    if len(lines) > _MAX_ROWS:
        lines[_MAX_ROWS:] = ["  ... and more"]
    body = "\n".join(lines)
    fence = _backticks(body, at_least=3)
    return f"{fence}diff\n{body}\n{fence}"


def _row(row: Row) -> str:
    sign, word = _ROW_LOOKS[row.mark]
    steps = [step for step in (row.golden, row.candidate) if step]
    names = " -> ".join(dict.fromkeys(_line(step.name, _NAME_WIDTH) for step in steps))
    indent = "  " * min(steps[-1].depth, 10)
    return f"{sign} {indent}{names}  ({word})" if word else f"{sign} {indent}{names}"


def _metrics(metrics: Sequence[Metric]) -> str:
    lines = [
        f"| {metric.name.replace('_', ' ')} | {_amount(metric.name, metric.golden)} "
        f"| {_amount(metric.name, metric.candidate)}{' **over budget**' if metric.over_budget else ''} |"
        for metric in metrics
        if metric.golden or metric.candidate
    ]
    return "\n".join(["| mean per run | golden | now |", "|---|--:|--:|", *lines]) if lines else ""


def _amount(name: str, value: float | None) -> str:
    if value is None:
        return "unknown"
    return {"duration": f"{value:,.2f} s", "error_rate": f"{value:.0%}"}.get(name, f"{value:,.0f}")


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _sentences(sentences: Sequence[str]) -> str:
    # The backslash keeps a sentence that starts with "1." from starting a list.
    items = [_LIST_NUMBER.sub(r"\1\\", _prose(sentence)) for sentence in sentences[:_MAX_ITEMS]]
    return _list(items, total=len(sentences))


def _list(items: Sequence[str], total: int = 0) -> str:
    lines = [f"- {item}" for item in items[:_MAX_ITEMS]]
    if (more := (total or len(items)) - len(lines)) > 0:
        lines.append(f"- and {more:,} more")
    return "\n".join(lines)


def _prose(text: str, step: str = "") -> str:
    """A sentence with users' text somewhere in it: whatever is not a plain word becomes code."""
    words = _WORD.findall(_line(text, _SENTENCE_WIDTH)) or ['""']
    parts = []
    for is_plain, group in groupby(words, lambda word: word != step and bool(_PLAIN_WORD.fullmatch(word))):
        stretch = " ".join(group)
        end = -1 if len(stretch) > 1 and stretch[-1] in ".,:;" else len(stretch)
        parts.append(stretch if is_plain else _code(stretch[:end]) + stretch[end:])
    return " ".join(parts)


def _name(text: str) -> str:
    return _code(_line(text, _NAME_WIDTH).strip() or '""')


def _code(text: str) -> str:
    ticks = _backticks(text, at_least=1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _backticks(text: str, at_least: int) -> str:
    """More of them than the text has in a row."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _line(text: str, width: int) -> str:
    # cmark pairs no run of more than 80 backticks, so a longer one could not be enclosed.
    return shorten(printable(text[: width + 1]).replace("`" * 20, "`" * 19 + r"\x60"), width)
