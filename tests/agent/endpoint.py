"""An exporter that stalls and fails on demand."""

import threading
from collections import Counter

from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from dprov_otel import Priority

TIERS = [str(tier) for tier in Priority]


class Endpoint(SpanExporter):
    """Stalls until it is opened, and fails the batches that `refuses` picks."""

    def __init__(self, refuses=lambda spans: False):
        self.spans, self.opened, self.refuses = [], threading.Event(), refuses

    def export(self, spans):
        self.opened.wait()
        if self.refuses(spans):
            return SpanExportResult.FAILURE
        self.spans.extend(spans)
        return SpanExportResult.SUCCESS

    def delivered(self):
        return Counter(span.name for span in self.spans if span.name != "dprov.shed")

    def reported(self):
        return +Counter({t: sum(s.attributes.get(f"dprov.shed.{t}", 0) for s in self.spans) for t in TIERS})

    def orphans(self):
        known = {span.context.span_id for span in self.spans}
        return [span for span in self.spans if span.parent and span.parent.span_id not in known]
