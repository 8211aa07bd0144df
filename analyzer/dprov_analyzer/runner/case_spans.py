"""Which test case each span of an execution belongs to."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence

from msgspec.structs import replace

from dprov_analyzer.otlp.span import Span, with_names
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.conversations import conversations
from dprov_analyzer.runs.numbering import numbered
from dprov_otel.case_files.model import Case
from dprov_otel.vocabulary import CASE_CHECKS, CASE_ID, CONTEXT_ID, LABEL


def case_tags(case: Case) -> dict[str, str]:
    return {CONTEXT_ID: case.id, CASE_ID: case.id} | ({CASE_CHECKS: case.checks} if case.checks else {})


def case_id_of(span: Span) -> str:
    return str(span.resource.attributes.get(CASE_ID, ""))


def tagged_by_context(spans: Sequence[Span], cases: Mapping[str, Case]) -> tuple[list[Span], list[str]]:
    """Tag each run with the case that its context names. Drop other runs, and return their contexts too."""
    contexts = {(span.trace_id, span.span_id): run.context for run in build_runs(spans) for span in run.spans}
    groups: defaultdict[str, list[Span]] = defaultdict(list)
    for span in spans:
        groups[contexts.get((span.trace_id, span.span_id), "")].append(span)
    # Such as a span around the whole loop.
    tagged = groups.pop("", [])
    for context, group in groups.items():
        tagged += with_names(group, case_tags(cases[context])) if context in cases else []
    return tagged, [context for context in groups if context not in cases]


def with_failed_label(spans: Sequence[Span], failed: Container[str], label: str) -> list[Span]:
    """Give the spans of failed cases another label.

    Half a run would be learned as a golden, or stop the other cases' baselines from being written.
    """
    aside = with_names([span for span in spans if case_id_of(span) in failed], {LABEL: f"{label}-failed"})
    return [span for span in spans if case_id_of(span) not in failed] + aside


def with_later_runs_numbered(spans: Sequence[Span]) -> list[Span]:
    """Number a case's runs that share no thread, which would otherwise pass for noisy repeats."""
    made: Counter[str] = Counter()
    names = {}
    for run in conversations(build_runs(spans)):
        case = case_id_of(run.spans[0])
        made[case] += 1
        for span, depth in zip(run.spans, run.span_depths, strict=True):
            if made[case] > 1 and (not depth or CONTEXT_ID in span.attributes):
                names[span.trace_id, span.span_id] = numbered(case, made[case])
    return [
        replace(span, attributes=span.attributes | {CONTEXT_ID: name})
        if (name := names.get((span.trace_id, span.span_id)))
        else span
        for span in spans
    ]
