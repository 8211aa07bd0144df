"""The gate's result as JUnit XML, with one test case for each of its cases."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dprov_analyzer.gate.result import GateResult, Verdict
from dprov_analyzer.report.reasons import FindingView
from dprov_analyzer.report.text import brief, printable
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
        *(f"Model calls: {line}" for line in view.model_calls),
        *(f"Large rise: {rise}" for rise in view.rises),
        *(line for cause in view.causes for line in (f"What changed: {cause.sentence}", *cause.diff)),
        *(f"Across the suite: {_sentence(fault)}" for fault in view.suite.findings if fault.cases),
    ]
    SubElement(suite, "system-out").text = _lines([*lines, *result.notes, *result.advice])
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _whole_suite(view: GateView) -> list[ContextView]:
    """Make a test case for what belongs to no one case, so that the file is green only when the gate is."""
    if any(not fault.cases for fault in view.suite.failing):
        verdict = Verdict.REGRESSION
    elif view.suite.doubts:
        verdict = Verdict.INCONCLUSIVE
    elif not view.verdicts[view.result.verdict]:
        verdict = view.result.verdict
    else:
        return []
    # A fault that its cases fail on is not counted as one more failure.
    own = [fault for fault in view.suite.findings if not fault.cases]
    return [ContextView(SUITE_CASE, verdict, own, view.suite.doubts)]


def _case(context: ContextView) -> Element:
    case = Element("testcase", classname="dprov", name=_text(context.name))
    reasons = [*map(_sentence, context.failing), *context.doubts, *filter(None, [context.divergence])]
    answers = zip(("A golden's answer", "The answer is now"), context.answers or (), strict=False)
    reasons += [f"{side} {brief(answer, _ANSWER_WIDTH)}" for side, answer in answers if answer is not None]
    if context.verdict is not Verdict.PASS:
        tag = "failure" if context.verdict is Verdict.REGRESSION else "error"
        kind = context.failing[0].finding.kind if context.failing else str(context.verdict)
        message = reasons[0] if reasons else str(context.verdict)
        SubElement(case, tag, type=_text(kind), message=_text(message)).text = _lines(reasons)
    elif context.candidate_runs and not context.golden_runs:
        SubElement(case, "skipped", message="a new case, with no golden to compare it with")
    if tolerated := [_sentence(finding) for finding in context.tolerated]:
        SubElement(case, "system-out").text = _lines(tolerated)
    return case


def _sentence(view: FindingView) -> str:
    return "; ".join([f"{view.finding.kind} ({view.level}): {view.sentence}", *view.changes])


def _lines(sentences: Sequence[str]) -> str:
    return "\n".join(map(_text, sentences))


def _text(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", printable(text))
