"""Findings and aligned runs as lines of text, which read the same without colour."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from dprov_analyzer.compare.findings import Change, Comparison, Finding, Mark, Row
from dprov_analyzer.report.text import brief, counted, printable, shorten
from dprov_analyzer.runs.model import Step

Paint = Callable[[str, str], str]

_CODES = {"red": "31", "green": "32", "yellow": "33", "dim": "2", "bold": "1"}
_COLOURS = {Mark.SAME: "dim", Mark.REMOVED: "red", Mark.FAILED: "red", Mark.ADDED: "green"}
_WORDS = {Mark.REMOVED: "removed", Mark.ADDED: "added", Mark.FAILED: "failed", Mark.CHANGED: "changed"}
_ROWS_AROUND = 2
_MAX_CHANGES = 3
_MAX_INDENT = 8
_VALUE_WIDTH = 70
_LEAD_IN = 20


def plain(text: str, style: str) -> str:
    return text


def coloured(text: str, style: str) -> str:
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m"


def finding_lines(finding: Finding, fails: bool, paint: Paint = plain) -> Iterator[str]:
    head = f"{finding.severity!s:<6}  {finding.kind:<11}"
    line = f"  {paint(head, 'red' if fails else 'dim')}  {printable(shorten(finding.message, 300))}"
    if finding.rule:
        line += f"  [{printable(finding.rule)}]"
    if finding.engine and finding.engine != finding.step:
        line += f"  (engine: {printable(shorten(finding.engine, 60))})"
    yield line
    details = change_texts(finding)
    if finding.evidence and finding.evidence not in finding.message:
        details.append(printable(finding.evidence))
    for detail in details:
        yield " " * (len(head) + 6) + detail


def change_texts(finding: Finding) -> list[str]:
    """The old and the new value at each of the first few places that differ."""
    texts = [_change_text(change) for change in finding.changes[:_MAX_CHANGES]]
    return [*texts, "and more"] if len(finding.changes) > _MAX_CHANGES else texts


def _change_text(change: Change) -> str:
    old, new = change.old, change.new
    if isinstance(old, str) and isinstance(new, str) and max(len(old), len(new)) > _VALUE_WIDTH - 2:
        # Cutting long values at the end could hide the very place where they differ.
        skip = sum(1 for _ in takewhile(bool, map(str.__eq__, old, new))) - _LEAD_IN
        if skip > 0:
            old, new = "..." + old[skip:], "..." + new[skip:]
    before, after = ("(absent)" if value is None else brief(value, _VALUE_WIDTH) for value in (old, new))
    where = ".".join(filter(None, ("result" if change.in_result else "", change.path))) or "argument"
    return f"{printable(shorten(where, 60))}: {before} -> {after}"


def step_label(step: Step) -> str:
    """The name, set in by its depth, and the engine unless the name says it."""
    label = "  " * min(step.depth, _MAX_INDENT) + printable(shorten(step.name, 60))
    if step.engine and step.engine != step.name:
        label += f" ({printable(shorten(step.engine, 40))})"
    return label


def diff_lines(comparison: Comparison, paint: Paint = plain, limit: int | None = None) -> Iterator[str]:
    """The rows that differ, with a little around them. The numbers are each step's `seq`."""
    rows = comparison.rows
    shown = _rows_to_show(rows)
    left_out = sum(rows[index].mark is not Mark.SAME for index in shown[limit:]) if limit else 0
    shown = shown[:limit]
    labels = {index: step_label(_subject(rows[index])) for index in shown}
    width = min(44, max(map(len, labels.values()), default=0))
    yield paint("    golden  now  step", "dim")
    following = 0
    for index in shown:
        yield from _fold(index - following, paint)
        row = rows[index]
        old = "" if row.golden is None or row.mark is Mark.MOVED_TO else row.golden.seq
        new = "" if row.candidate is None or row.mark is Mark.MOVED_FROM else row.candidate.seq
        sign = " " if row.mark is Mark.SAME else row.mark
        line = f"  {sign} {old:>6} {new:>4}  {labels[index]:<{width}}  {_remark(row)}"
        yield paint(line.rstrip(), _COLOURS.get(row.mark, "yellow"))
        following = index + 1
    if left_out:
        yield f"                 ... and {counted(left_out, 'more difference')}; `dprov diff` lists them all"
    else:
        yield from _fold(len(rows) - following, paint)


def _rows_to_show(rows: Sequence[Row]) -> list[int]:
    near = {
        index + offset
        for index, row in enumerate(rows)
        if row.mark is not Mark.SAME
        for offset in range(-_ROWS_AROUND, _ROWS_AROUND + 1)
    }
    edged = near | {-1, len(rows)}
    # A fold of one row would save nothing.
    return [i for i in range(len(rows)) if i in near or (i - 1 in edged and i + 1 in edged)]


def _fold(count: int, paint: Paint) -> Iterator[str]:
    if count:
        yield paint(f"                 ... {counted(count, 'equal step')}", "dim")


def _subject(row: Row) -> Step:
    step = row.golden if row.mark in (Mark.REMOVED, Mark.MOVED_FROM) else row.candidate
    assert step is not None
    return step


def _remark(row: Row) -> str:
    step = _subject(row)
    if row.golden and row.candidate:
        if row.mark is Mark.MOVED_FROM:
            return f"moved to {row.candidate.seq}"
        if row.mark is Mark.MOVED_TO:
            return f"moved from {row.golden.seq}"
        if row.golden.name != row.candidate.name:
            return f"was {printable(shorten(row.golden.name, 60))}"
        if row.changes:
            return "changed " + printable(shorten(", ".join(map(_place, row.changes)), 60))
        return _WORDS.get(row.mark, "")
    arguments = "" if step.arguments is None or step.origin == "node" else f"  {brief(step.arguments, 50)}"
    return _WORDS[row.mark] + (", failed" if step.failed else "") + arguments


def _place(change: Change) -> str:
    return "result" if change.in_result and not change.path else change.path or "argument"


def comparison_text(comparison: Comparison, paint: Paint = plain) -> str:
    """What `dprov diff` prints."""
    lines = [
        paint(f"{side:<10} {printable(run.context)}  {printable(run.id)}".rstrip(), "bold")
        for side, run in (("golden", comparison.golden), ("candidate", comparison.candidate))
    ]
    for side, run in (("golden", comparison.golden), ("candidate", comparison.candidate)):
        lines += [f"The {side} is incomplete: {printable(gap)}." for gap in run.gaps]
    lines += [f"Inconclusive: {printable(doubt)}." for doubt in comparison.doubts]
    lines.append("")
    for finding in comparison.findings:
        lines += finding_lines(finding, finding.severity > 1, paint)
    if any(row.mark is not Mark.SAME for row in comparison.rows):
        lines += ["", *diff_lines(comparison, paint)]
    elif not comparison.findings:
        lines.append(f"No differences in {counted(len(comparison.rows), 'step')}.")
    return "\n".join(lines)
