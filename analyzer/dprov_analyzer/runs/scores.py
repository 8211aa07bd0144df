"""The scores that evaluators gave a run."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from dprov_analyzer.otlp.span import Span
from dprov_otel.dialects import evaluations
from dprov_otel.vocabulary import SCORE_SPAN


def scores_of(spans: Iterable[Span]) -> dict[str, float]:
    """The scores by name: the mean, over the spans, of each span's latest."""
    given = sorted(
        (event.time_ns, *score, span.parent_id if span.name == SCORE_SPAN else span.span_id)
        for span in spans
        for event in span.events
        if event.name == evaluations.EVENT and (score := evaluations.score_in(event.attributes))
    )
    by_span: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for _, name, value, span_id in given:
        by_span[name][span_id] = value
    return {name: _mean(list(by_span[name].values())) for name in sorted(by_span)}


def _mean(values: list[float]) -> float:
    """The mean, exact for equal values so that rounding cannot take a score below its floor."""
    return values[0] if len(set(values)) == 1 else fmean(values)
