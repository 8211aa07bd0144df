"""Copy one store into another, of any back end. What the target already has is skipped."""

import hashlib
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Final

from dprov_analyzer.errors import StoreUnavailableError
from dprov_analyzer.store.outbox import Outbox
from dprov_analyzer.store.protocol import TraceState, TraceStore

_TRACES_PER_PAGE: Final = 500
_SPANS_PER_COMMIT: Final = 2000
_JOB: Final = "copy"
_LEASE_SECONDS: Final = 5.0


@dataclass
class Copied:
    traces: int = 0
    spans: int = 0
    # The target had these as they are.
    skipped_traces: int = 0
    pins: int = 0
    alerts: int = 0
    damaged_traces: list[str] = field(default_factory=list)
    # False if an analyzer is running on the target with other rules.
    rules: bool = True


def copy_store(
    source: TraceStore, target: TraceStore, progress: Callable[[int], None] = lambda _: None
) -> Copied:
    """Copy a store. Each commit holds whole traces with their pins, so it can be stopped and run again.

    `progress` is told how many more of the source's spans are dealt with.
    """
    copied = Copied(rules=target.adopt(source.rules, source.prices))
    # This goes first, or an analyzer on the target would report the drift of copied releases again.
    copied.alerts = _copy_outbox(source.outbox, target.outbox)
    after = ""
    while page := source.list_traces(after=after, limit=_TRACES_PER_PAGE):
        after = page[-1].id
        present = {state.id: state for state in target.find_traces([state.id for state in page])}
        missing = [state for state in page if not _is_copied(state, present.get(state.id))]
        copied.skipped_traces += len(page) - len(missing)
        progress(sum(state.span_count for state in page) - sum(state.span_count for state in missing))
        for batch in _batches(missing):
            records = source.export_traces([state.id for state in batch])
            whole = [record for record in records if record.spans]
            target.restore_traces(whole)
            copied.damaged_traces += [record.state.id for record in records if not record.spans]
            copied.traces += len(whole)
            copied.spans += sum(len(record.spans) for record in whole)
            copied.pins += sum(len(record.state.pins) for record in whole)
            progress(sum(state.span_count for state in batch))
    return copied


def _is_copied(trace: TraceState, other: TraceState | None) -> bool:
    """Whether `other` is a copy of this trace.

    A copy keeps the time at which spans last arrived. That tells it from a trace sent to both.
    """
    return (
        other is not None
        and (other.span_count, other.received_ns) == (trace.span_count, trace.received_ns)
        and set(trace.pins) <= set(other.pins)
    )


def _batches(traces: list[TraceState]) -> Iterator[list[TraceState]]:
    batch, spans = [], 0
    for trace in traces:
        batch.append(trace)
        spans += trace.span_count
        if spans >= _SPANS_PER_COMMIT:
            yield batch
            batch, spans = [], 0
    if batch:
        yield batch


def _copy_outbox(source: Outbox, target: Outbox) -> int:
    """Copy the waiting alerts, and count them.

    Each alert leaves a mark, so that one which the target has delivered is not brought again.
    """
    state = source.state("")
    known = target.state("copied/").keys() | _waiting(target).keys()
    rows = {mark: row for mark, row in _waiting(source).items() if mark not in known}
    if not (rows or state):
        return 0
    holder = secrets.token_hex(8)
    # A copy that was killed may still hold the job.
    deadline = time.monotonic() + 2 * _LEASE_SECONDS
    while not (
        target.hold(_JOB, holder, _LEASE_SECONDS)
        and target.commit(_JOB, holder, add=list(rows.values()), state=state | dict.fromkeys(rows, b""))
    ):
        if time.monotonic() > deadline:
            raise StoreUnavailableError("Another copy is writing to the same store. Try again after it.")
        time.sleep(0.1)
    target.release(_JOB, holder)
    return len(rows)


def _waiting(outbox: Outbox) -> dict[str, tuple[str, bytes]]:
    return {
        f"copied/{queue}/{hashlib.blake2b(row.body, digest_size=12).hexdigest()}": (queue, row.body)
        for queue in outbox.queues()
        for row in outbox.waiting(queue, outbox.count(queue))
    }
