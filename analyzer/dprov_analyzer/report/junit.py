"""The gate's result as JUnit XML, with one test case for each of its cases."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dprov_analyzer.gate.result import ContextResult, GateResult, Verdict
from dprov_analyzer.report.findings import FindingView
from dprov_analyzer.report.text import printable
from dprov_analyzer.report.view import ContextView, GateView, gate_view

SUITE_CASE = "(whole suite)"
_ANSWER_WIDTH = 1000
# XML cannot hold the two non-characters. GitLab and Jenkins publish the file that an attachment tag names.
_UNSAFE = re.compile(r"[\ufffe\uffff]|(?<=\[)\[(?=ATTACHMENT\|)")


def junit_report(result: GateResult) -> str:
    """Write the result as JUnit XML.

    A regression is a failure, an inconclusive case an error, and one with no golden is skipped.
    """
    view = gate_view(result)
    cases = [_case(context) for context in (*_whole_suite(view), *view.contexts)]
    counts = {"tests": str(len(cases))}
    for attribute, tag in (("failures", "failure"), ("errors", "error")):
        counts[attribute] = str(sum(case.find(tag) is not None for case in cases))
    root = Element("testsuites", counts, name="dprov")
    skipped = sum(case.find("skipped") is not None for case in cases)
    suite = SubElement(root, "testsuite", counts, name="dprov", skipped=str(skipped))
    if suspects := result.suspects:
        SubElement(SubElement(suite, "properties"), "property", name="suspects", value=str(len(suspects)))
    suite.extend(cases)
    lines = [
        f"{result.verdict}: {view.changes}{view.suspect_count}",
        *view.coverage,
        *(f"{title}: {line}" for title, lines in view.highlights.items() for line in lines),
        *(line for cause in view.causes for line in (f"What changed: {cause.message}", *cause.diff)),
        *(f"Across the suite: {_sentence(fault)}" for fault in view.suite.findings if fault.cases),
    ]
    SubElement(suite, "system-out").text = _lines([*lines, *result.notes, *result.advice])
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _whole_suite(view: GateView) -> list[ContextView]:
    """Make a test case for what belongs to no one case, so that the file is green only when the gate is."""
    if any(not fault.cases for fault in view.suite.failing):
        verdict = Verdict.REGRESSION
    elif view.result.suite_doubts:
        verdict = Verdict.INCONCLUSIVE
    elif not view.verdicts[view.result.verdict]:
        verdict = view.result.verdict
    else:
        return []
    # A fault that its cases fail on is not counted as one more failure.
    own = [fault for fault in view.suite.findings if not fault.cases]
    return [ContextView(ContextResult(SUITE_CASE, verdict, doubts=view.result.suite_doubts), own)]


def _case(context: ContextView) -> Element:
    result = context.result
    case = Element("testcase", classname="dprov", name=_text(result.context))
    if result.verdict is not Verdict.PASS:
        reasons = [*map(_sentence, context.failing), *result.doubts, *filter(None, [result.divergence])]
        reasons += context.answer_lines(_ANSWER_WIDTH)
        tag = "failure" if result.verdict is Verdict.REGRESSION else "error"
        kind = context.failing[0].finding.kind if context.failing else str(result.verdict)
        message = reasons[0] if reasons else str(result.verdict)
        SubElement(case, tag, type=_text(kind), message=_text(message)).text = _lines(reasons)
    elif result.candidate_runs and not result.golden_runs:
        SubElement(case, "skipped", message="a new case, with no golden to compare it with")
    if tolerated := [_sentence(finding) for finding in context.tolerated]:
        SubElement(case, "system-out").text = _lines(tolerated)
    return case


def _sentence(view: FindingView) -> str:
    return "; ".join([f"{view.finding.kind} ({view.level}): {view.sentence}", *view.change_lines])


def _lines(sentences: Sequence[str]) -> str:
    return "\n".join(map(_text, sentences))


def _text(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", printable(text))
