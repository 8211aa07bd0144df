"""The gate's result as JUnit XML, with one test case for each context."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.gate.result import ContextResult, GateResult, Verdict
from dprov_analyzer.report.diff_text import change_texts
from dprov_analyzer.report.text import printable

SUITE_CASE = "(whole suite)"
# XML cannot hold the two non-characters. GitLab and Jenkins publish the file that an attachment tag names.
_UNSAFE = re.compile(r"[\ufffe\uffff]|(?<=\[)\[(?=ATTACHMENT\|)")


def junit_report(result: GateResult) -> str:
    """A regression is a failure, an inconclusive context an error, and one with no golden is skipped."""
    cases = [_case(context, result) for context in (*_whole_suite(result), *result.contexts)]
    counts = {"tests": str(len(cases))}
    for attribute, tag in (("failures", "failure"), ("errors", "error")):
        counts[attribute] = str(sum(case.find(tag) is not None for case in cases))
    root = Element("testsuites", counts, name="dprov")
    skipped = sum(case.find("skipped") is not None for case in cases)
    suite = SubElement(root, "testsuite", counts, name="dprov", skipped=str(skipped))
    suite.extend(cases)
    if result.notes or result.advice:
        SubElement(suite, "system-out").text = _lines([*result.notes, *result.advice])
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _whole_suite(result: GateResult) -> list[ContextResult]:
    """A case for what belongs to no context, so that the file is green only when the gate is."""
    if any(map(result.fails, result.suite_findings)):
        verdict = Verdict.REGRESSION
    elif result.suite_doubts:
        verdict = Verdict.INCONCLUSIVE
    elif all(context.verdict is not result.verdict for context in result.contexts):
        verdict = result.verdict
    else:
        return []
    return [ContextResult(SUITE_CASE, verdict, findings=result.suite_findings, doubts=result.suite_doubts)]


def _case(context: ContextResult, result: GateResult) -> Element:
    case = Element("testcase", classname="dprov", name=_text(context.context))
    failing = [finding for finding in context.findings if result.fails(finding)]
    reasons = [*map(_sentence, failing), *context.doubts]
    if context.verdict is not Verdict.PASS:
        tag = "failure" if context.verdict is Verdict.REGRESSION else "error"
        kind = failing[0].kind if failing else str(context.verdict)
        message = reasons[0] if reasons else str(context.verdict)
        SubElement(case, tag, type=_text(kind), message=_text(message)).text = _lines(reasons)
    elif context.candidate_runs and not context.golden_runs:
        SubElement(case, "skipped", message="a new context, with no golden to compare it with")
    if tolerated := [_sentence(finding) for finding in context.findings if not result.fails(finding)]:
        SubElement(case, "system-out").text = _lines(tolerated)
    return case


def _sentence(finding: Finding) -> str:
    standing = f"{finding.severity}, within noise" if finding.within_noise else finding.severity
    evidence = f" ({finding.evidence})" if finding.evidence not in finding.message else ""
    return "; ".join([f"{finding.kind} ({standing}): {finding.message}{evidence}", *change_texts(finding)])


def _lines(sentences: Sequence[str]) -> str:
    return "\n".join(map(_text, sentences))


def _text(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", printable(text))
