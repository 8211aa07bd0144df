"""`--publish`: each anomaly as an OTLP event."""

from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from dprov_analyzer.report.events import EVENTS_PER_REQUEST, Publisher, anomaly_event
from dprov_analyzer.server.alerts.delivery import Delivery
from dprov_analyzer.server.alerts.digest import lasting_id
from dprov_analyzer.server.leases import Lease
from dprov_analyzer.store.derivation import stand_in
from dprov_analyzer.store.outbox import Anomaly
from dprov_analyzer.store.protocol import RunReader

QUEUE = "publish"
_MAX_WAITING = 100_000


def event_delivery(lease: Lease, store: RunReader, endpoint: str) -> Delivery:
    publisher = Publisher(endpoint, retry=False)

    def build_request(bodies: Sequence[bytes]) -> Callable[[], None]:
        events, run = [], None
        for body in bodies:
            anomaly = msgspec.json.decode(body, type=Anomaly)
            summary = anomaly.run
            if run is None or (run.id, run.trace_id) != (summary.id, summary.trace_id):
                # The event of a run that was pruned meanwhile is tied to its trace alone.
                whole = store.get_run(lasting_id(summary)) or stand_in(summary, "it was pruned")
                run = msgspec.structs.replace(whole, id=summary.id)
            events.append(anomaly_event(anomaly.finding, run))
        return partial(publisher.send, events)

    # OTLP forbids another try after a rejection, since the events that were taken would count twice.
    return Delivery(lease, QUEUE, build_request, EVENTS_PER_REQUEST, _MAX_WAITING, tries_if_rejected=1)
