"""The verdict as people see it in a CI log: what it is, why, where, and what to do."""

import textwrap
from collections.abc import Iterator, Sequence

from dprov_analyzer.compare.findings import Finding, Mark
from dprov_analyzer.gate.result import ContextResult, GateResult, Metric, Verdict
from dprov_analyzer.report.diff_text import Paint, diff_lines, finding_lines, plain
from dprov_analyzer.report.text import counted, printable, shorten

_STYLES = {Verdict.PASS: "green", Verdict.REGRESSION: "red", Verdict.INCONCLUSIVE: "yellow"}
_MAX_CONTEXTS = 20
# With more contexts than this to tell of, each that passed gets one line.
_MAX_IN_FULL = 3
_MAX_DIFFS = 5
_MAX_FAILING = 25
_MAX_OTHERS = 5
_MAX_DIFF_ROWS = 30
_NAME_WIDTH = 60
_WIDTH = 100


def gate_text(result: GateResult, paint: Paint = plain) -> str:
    blocks = [[_headline(result, paint)], list(_sentences(result.suite_doubts, "  "))]
    if result.suite_findings:
        blocks.append([paint("Across the suite", "bold"), *_findings(result.suite_findings, result, paint)])
    notable = [each for each in result.contexts if each.findings or each.doubts]
    passed = [each for each in notable if each.verdict is Verdict.PASS and len(notable) > _MAX_IN_FULL]
    if passed:
        notable = [each for each in notable if each.verdict is not Verdict.PASS]
    for rank, context in enumerate(notable[:_MAX_CONTEXTS]):
        blocks.append(list(_context_lines(context, result, paint)))
        pair = context.comparison
        is_worth_a_diff = context.verdict is Verdict.REGRESSION and rank < _MAX_DIFFS
        if is_worth_a_diff and pair and any(row.mark is not Mark.SAME for row in pair.rows):
            blocks.append(list(diff_lines(pair, paint, _MAX_DIFF_ROWS)))
    if len(notable) > _MAX_CONTEXTS:
        blocks.append(
            [f"... and {counted(len(notable) - _MAX_CONTEXTS, 'more context')}; see --json or --html."]
        )
    if passed:
        blocks.append(list(_passed_lines(passed, paint)))
    if changed := [text for metric in result.metrics if (text := _metric_text(metric))]:
        blocks.append([paint("Per run: " + "; ".join(changed), "dim")])
    blocks += [list(_sentences(result.notes)), list(_sentences(result.advice))]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _headline(result: GateResult, paint: Paint) -> str:
    word = paint(paint(result.verdict.upper(), _STYLES[result.verdict]), "bold")
    contexts = result.contexts
    if result.verdict is Verdict.PASS:
        runs = counted(sum(context.candidate_runs for context in contexts), "run")
        return f"{word}  no regression in {runs} of {counted(len(contexts), 'context')}"
    if result.verdict is Verdict.INCONCLUSIVE:
        return f"{word}  this is not a pass: the gate could not see enough to judge"
    failing = sum(context.verdict is Verdict.REGRESSION for context in contexts)
    share = f", in {failing} of {len(contexts)} contexts" if failing and len(contexts) > 1 else ""
    return f"{word}  severity {result.severity!s}, strength {result.strength:.2f}{share}"


def _context_lines(context: ContextResult, result: GateResult, paint: Paint) -> Iterator[str]:
    runs = f"{counted(context.golden_runs, 'golden run')}, {counted(context.candidate_runs, 'candidate')}"
    verdict = f"{context.verdict}; " if len(result.contexts) > 1 else ""
    yield f"{paint('Context ' + printable(context.context), 'bold')}  ({verdict}{runs})"
    yield from _sentences(context.doubts, "  ")
    yield from _findings(context.findings, result, paint)


def _passed_lines(contexts: Sequence[ContextResult], paint: Paint) -> Iterator[str]:
    yield paint("Passed with differences", "bold") + "  (--json and --html have them in full)"
    names = [printable(shorten(each.context, _NAME_WIDTH)) for each in contexts[:_MAX_CONTEXTS]]
    width = max(map(len, names))
    for name, context in zip(names, contexts, strict=False):
        noise = dict.fromkeys(f"{each.kind} {each.step}" for each in context.findings if each.within_noise)
        parts = [printable(shorten("within noise: " + ", ".join(noise), _WIDTH))] if noise else []
        if minor := sum(not each.within_noise for each in context.findings):
            parts.append(f"{minor:,} below --fail-on")
        yield f"  {name:<{width}}  {'; '.join(parts)}"
    if len(contexts) > _MAX_CONTEXTS:
        yield f"  ... and {len(contexts) - _MAX_CONTEXTS:,} more"


def _findings(findings: Sequence[Finding], result: GateResult, paint: Paint) -> Iterator[str]:
    failing = [each for each in findings if result.fails(each)]
    noise = [each for each in findings if not result.fails(each) and each.within_noise]
    minor = [each for each in findings if not result.fails(each) and not each.within_noise]
    for title, group, limit in (
        ("", failing, _MAX_FAILING),
        ("Within noise:", noise, _MAX_OTHERS),
        (f"Below --fail-on {result.fail_on!s}:", minor, _MAX_OTHERS),
    ):
        if group and title:
            yield "  " + paint(title, "dim")
        for finding in group[:limit]:
            yield from finding_lines(finding, group is failing, paint)
        if len(group) > limit:
            yield f"  ... and {len(group) - limit:,} more; see --json or --html."


def _metric_text(metric: Metric) -> str:
    """Nothing, unless there is a change to see."""
    if metric.golden is None or metric.candidate is None:
        return ""
    form = {"tokens": "{:,.0f}", "duration": "{:.2f} s", "error_rate": "{:.0%}"}.get(metric.name, "{:g}")
    old, new = form.format(metric.golden), form.format(metric.candidate)
    if old == new and not metric.over_budget:
        return ""
    return f"{metric.name.replace('_', ' ')} {old} -> {new}{' (over budget)' * metric.over_budget}"


def _sentences(sentences: Sequence[str], indent: str = "") -> Iterator[str]:
    for sentence in sentences:
        text = printable(sentence)
        # A sentence may begin with a name of the user's, or end with a command to copy.
        text += "" if text.endswith((".", "`")) else "."
        if "`" in text:
            yield indent + text
        else:
            yield from textwrap.wrap(
                text,
                _WIDTH,
                initial_indent=indent,
                subsequent_indent=indent,
                break_long_words=False,
                break_on_hyphens=False,
            )
