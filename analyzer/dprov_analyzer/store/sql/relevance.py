"""Which stale traces can change the answer to a read, so that a long-lived one holds up no other."""

import threading
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Final

from dprov_analyzer.runs.parts import LABEL_KEYS
from dprov_analyzer.store import chunks
from dprov_analyzer.store.derivation import TraceKey, meanings_of_id
from dprov_analyzer.store.sql import reading
from dprov_analyzer.store.sql.database import Connection
from dprov_analyzer.store.sql.jobs import MAX_STORED_SPANS
from dprov_analyzer.store.sql.requests import Pending
from dprov_otel.dialects.values import text
from dprov_otel.vocabulary import RUN_ID

_TRACES_REMEMBERED: Final = 16
_KEYS: Final = frozenset((RUN_ID, *LABEL_KEYS))


@dataclass
class _Names:
    """A trace's id, and the run ids and labels on its spans up to some chunk."""

    found: set[str] = field(default_factory=set)
    last_chunk: int = 0


class Relevance:
    """Picks the stale traces that a read depends on. It looks through each chunk once, as none changes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._names: dict[TraceKey, _Names] = {}

    def to_runs(self, run_ids: Iterable[str], db: Connection, pending: list[Pending]) -> list[Pending]:
        """Pick the traces that hold these runs, or may hold others of the same ids."""
        names: set[str] = set()
        traces = set()
        for run_id in run_ids:
            place = reading.place_of(db, run_id)
            if place is None:
                # The id may be made from a context, and then no span mentions it.
                return pending
            names.update(plain for plain, _ in meanings_of_id(run_id))
            traces.add(place.trace)
        return self.to_names(names, db, pending, traces)

    def to_names(
        self,
        names: Collection[str],
        db: Connection,
        pending: list[Pending],
        traces: Collection[TraceKey] = (),
    ) -> list[Pending]:
        """Pick the traces that mention any of these trace ids, run ids or labels, and `traces`."""
        with self._lock:
            if len(self._names) > _TRACES_REMEMBERED:
                stale = {trace.key for trace in pending}
                self._names = {key: known for key, known in self._names.items() if key in stale}
            return [trace for trace in pending if trace.key in traces or self._may_mention(db, trace, names)]

    def _may_mention(self, db: Connection, wanted: Pending, names: Collection[str]) -> bool:
        # Deriving a small trace costs little more than searching it.
        if wanted.span_count <= MAX_STORED_SPANS:
            return True
        trace = wanted.key
        # A run with no label has the empty one.
        known = self._names.setdefault(trace, _Names({wanted.id, ""}))
        sql = "SELECT key, data FROM chunks WHERE trace = ? AND key > ? ORDER BY key"
        for chunk, data in db.execute(sql, (trace, known.last_chunk)):
            try:
                spans = chunks.unpack(data)
            except chunks.DAMAGE:
                return True
            for span in spans:
                for attributes in (span.attributes, span.resource.attributes):
                    if not _KEYS.isdisjoint(attributes):
                        known.found.update(text(attributes.get(key)) for key in _KEYS)
            known.last_chunk = chunk
        return not known.found.isdisjoint(names)
