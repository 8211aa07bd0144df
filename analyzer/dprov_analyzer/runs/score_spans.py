"""Adds to their runs the spans that only carry a score."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.model import Run


def with_carriers(runs: list[Run], carriers: Sequence[Span], span_ids: set[str]) -> list[Run]:
    """Add the spans that only carry a score. They come last, so that they change nothing else of a run.

    One whose parent is in no run, such as a test's own span, goes to the run that began last before it.
    """
    owners = {span.span_id: index for index, run in enumerate(runs) for span in run.spans}
    added: defaultdict[int, list[Span]] = defaultdict(list)
    for carrier in sorted(carriers, key=lambda span: (span.start_ns, span.span_id)):
        index = 0 if len(runs) == 1 else owners.get(carrier.parent_id)
        if index is None and carrier.parent_id in span_ids:
            begun = [(run.start_ns, at) for at, run in enumerate(runs) if run.start_ns <= carrier.start_ns]
            index = max(begun)[1] if begun else None
        if index is not None:
            added[index].append(carrier)
    return [_extended(run, added[index]) if index in added else run for index, run in enumerate(runs)]


def _extended(run: Run, carriers: list[Span]) -> Run:
    own = {span.span_id for span in run.spans}
    beneath: defaultdict[str, list[Span]] = defaultdict(list)
    for carrier in carriers:
        beneath[carrier.parent_id if carrier.parent_id in own else run.spans[0].span_id].append(carrier)
    placed = []
    for span, depth in zip(run.spans, run.span_depths, strict=True):
        placed += [(span, depth), *((carrier, depth + 1) for carrier in beneath.get(span.span_id, ()))]
    spans, depths = zip(*placed, strict=True)
    return replace(run, spans=spans, span_depths=depths, span_count=len(spans))
