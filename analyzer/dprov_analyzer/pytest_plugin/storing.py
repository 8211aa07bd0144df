"""Keep the tests' runs in a store."""

from collections.abc import Mapping, Sequence
from contextlib import closing

from dprov_analyzer.otlp import values
from dprov_analyzer.otlp.span import Span, with_names
from dprov_analyzer.pytest_plugin.recording import Take
from dprov_analyzer.runner.recorder import Recorder
from dprov_analyzer.settings import Settings
from dprov_analyzer.store.opening import StoreLocation
from dprov_otel.vocabulary import CONTEXT_ID, LABEL


def store_runs(
    takes: Mapping[str, Sequence[Take]], db: StoreLocation, label: str | None, settings: Settings
) -> None:
    names = {LABEL: values.text(label)} if label else {}
    with closing(Recorder(db, settings.rules, settings.prices)) as recorder:
        for test, own in takes.items():
            for take in own:
                recorder.write(with_names(_with_contexts(test, take), names), {})


def _with_contexts(test: str, take: Take) -> list[Span]:
    contexts = {
        (span.trace_id, span.span_id): run.context for run in take.all_runs(test) for span in run.spans
    }
    groups: dict[str, list[Span]] = {}
    for span in take.marked_spans(test):
        groups.setdefault(contexts.get((span.trace_id, span.span_id), test), []).append(span)
    return [span for context, group in groups.items() for span in with_names(group, {CONTEXT_ID: context})]
