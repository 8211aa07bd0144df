"""The store of an analyzer on another machine, read through its JSON API."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Final, TypeVar, cast

import msgspec
from msgspec.structs import replace

from dprov_analyzer.compare.findings import Finding, Severity
from dprov_analyzer.errors import InputError, QueryError, RefError, ServerError
from dprov_analyzer.otlp.json import decode_request
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.query import QueryLike, as_query, to_wire
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_analyzer.store.aggregates import Bucket, Release, Totals
from dprov_analyzer.store.derivation import derive_runs, meanings_of_id, stand_in, trace_by_trace
from dprov_analyzer.store.http_client import HttpClient
from dprov_analyzer.store.listing import Excerpt, Order
from dprov_analyzer.store.protocol import NameKind, RunReader

if TYPE_CHECKING:
    from dprov_analyzer.population.model import Population
    from dprov_analyzer.rules import RuleSet

API_PATH: Final = "/api/v1"
MAX_PAGE: Final = 10_000
_IDS_PER_REQUEST = 1000
# Longer than the server gives a query.
_TIMEOUT_SECONDS = 60
# gRPC's status codes. They tell a missing run from a missing route.
_NOT_FOUND, _UNIMPLEMENTED = 5, 12
# When any of these differs from what the server now says, a run was derived from stale spans.
_STATE = ("span_count", "complete", "context", "label", "revision", "end_ns")

_Value = TypeVar("_Value")


class _Outline(RunSummary, frozen=True, kw_only=True):
    gaps: tuple[str, ...] = ()


class _Page(msgspec.Struct):
    total: int
    runs: list[RunSummary] = []
    anomalies: list[dict[str, Any]] = []


class _Status(msgspec.Struct):
    code: int
    message: str


class RemoteStore(RunReader):
    """Reads an analyzer's store. Its token is `token`, else $DPROV_READ_TOKEN, else $DPROV_TOKEN.

    Runs are derived here from the server's spans. A golden file and a stored candidate are thus read
    by the same release, whichever one the server runs.
    """

    def __init__(self, url: str, *, token: str | None = None) -> None:
        has_read_token = os.environ.get("DPROV_READ_TOKEN", "").strip()
        self._variable = "DPROV_READ_TOKEN" if has_read_token else "DPROV_TOKEN"
        self._token = token or os.environ.get(self._variable, "").strip()
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        self._client = HttpClient(url, headers, _TIMEOUT_SECONDS)
        # The runs of the trace that was fetched last: a test session may put hundreds in one.
        self._last_trace: dict[tuple[str, str], Run] = {}

    def get_run(self, run_id: str) -> Run | None:
        outline = self._outline(run_id)
        if outline is None:
            return None
        if not outline.step_count:
            summary = msgspec.convert(outline, RunSummary, from_attributes=True)
            return stand_in(summary, "; ".join(outline.gaps))
        run = self._derived(outline)
        if run is None or any(getattr(run, field) != getattr(outline, field) for field in _STATE):
            self._derive(outline.trace_id)
        return self._whole(outline)

    def get_runs(self, summaries: Iterable[RunSummary]) -> Iterator[Run]:
        for group in trace_by_trace(summaries):
            try:
                self._derive(group[0].trace_id)
            except ServerError:
                # A damaged trace has no spans to give. Any other cause will show again.
                yield from filter(None, (self.get_run(summary.id) for summary in group))
            else:
                yield from filter(None, map(self._whole, group))

    def find_runs(
        self, *, id_prefix: str = "", context: str | None = None, label: str | None = None
    ) -> list[RunSummary]:
        return self._runs(None, 0, id_prefix=id_prefix, context=context, label=label)

    def list_runs(
        self,
        query: QueryLike | None = None,
        *,
        limit: int | None = None,
        offset: int = 0,
        order: Order = "started",
        ascending: bool = False,
    ) -> list[RunSummary]:
        return self._runs(limit, offset, query=_wire(query), order=order, ascending=ascending)

    def get_excerpts(self, run_ids: Iterable[str]) -> dict[str, Excerpt]:
        excerpts: dict[str, Excerpt] = {}
        for group in _in_groups(run_ids):
            excerpts |= self._ask_field("excerpts", dict[str, Excerpt], id=group)
        return excerpts

    def count_runs(self, query: QueryLike | None = None) -> int:
        return self._ask("runs", _Page, query=_wire(query), limit=0).total

    def names(self, kind: NameKind) -> list[str]:
        return self._ask_field("names", list[str], kind=kind)

    def totals(self, query: QueryLike | None = None) -> Totals:
        return self._ask("totals", Totals, query=_wire(query))

    def buckets(self, query: QueryLike | None = None, *, seconds: float) -> list[Bucket]:
        return self._ask_field("buckets", list[Bucket], query=_wire(query), seconds=seconds)

    def releases(self, query: QueryLike | None = None) -> list[Release]:
        return self._ask_field("releases", list[Release], query=_wire(query))

    def population(self, query: QueryLike | None = None) -> "Population":
        from dprov_analyzer.population.model import Population

        return self._ask("population", Population, query=_wire(query))

    def get_anomalies(self, run_ids: Iterable[str] | None = None) -> list[Finding]:
        groups = [None] if run_ids is None else _in_groups(run_ids)
        pages = (page for group in groups for page in self._pages("anomalies", None, 0, id=group))
        return [_finding(data) for page in pages for data in page.anomalies]

    @property
    def rules(self) -> "RuleSet":
        """The rules that the server applies."""
        from dprov_analyzer.rules import RuleSet

        return RuleSet.from_json(self._fetch("rules"))

    def get_spans(self, trace_id: str) -> list[Span]:
        try:
            return decode_request(self._fetch("spans", trace_id=trace_id)).spans
        except RefError:
            return []
        except InputError as error:
            raise self._no_analyzer(error) from error

    def duplicate_count(self, trace_id: str) -> int:
        return self._ask_field("duplicates", int, trace_id=trace_id)

    def close(self) -> None:
        self._last_trace = {}

    def _outline(self, run_id: str) -> _Outline | None:
        try:
            return self._ask("run", _Outline, id=run_id, steps=False)
        except RefError:
            return None

    def _derive(self, trace_id: str) -> None:
        runs = derive_runs(self.get_spans(trace_id), overflowed=False)
        self._last_trace = {(run.id, run.trace_id): run for run in runs}

    def _whole(self, summary: RunSummary) -> Run | None:
        run = self._derived(summary)
        # Only the server knows of spans that it refused.
        if run and run.complete and not summary.complete and run.span_count == summary.span_count:
            outline = self._outline(summary.id)
            run = replace(run, complete=outline.complete, gaps=outline.gaps) if outline else None
        return run and replace(run, id=summary.id, anomalous=summary.anomalous)

    def _derived(self, summary: RunSummary) -> Run | None:
        keys = ((run_id, summary.trace_id) for run_id, _ in meanings_of_id(summary.id))
        return next((self._last_trace[key] for key in keys if key in self._last_trace), None)

    def _runs(self, limit: int | None, offset: int, **filters: Any) -> list[RunSummary]:
        pages = self._pages("runs", limit, offset, **filters)
        # A run that arrives between two pages pushes one that was already seen onto the next.
        return list({run.id: run for page in pages for run in page.runs}.values())

    def _pages(self, route: str, limit: int | None, offset: int, **filters: Any) -> Iterator[_Page]:
        end = None if limit is None else offset + limit
        while True:
            size = MAX_PAGE if end is None else min(MAX_PAGE, end - offset)
            page = self._ask(route, _Page, limit=size, offset=offset, **filters)
            yield page
            offset += size
            if offset >= page.total or offset == end:
                return

    def _ask(self, route: str, shape: type[_Value], **parameters: Any) -> _Value:
        try:
            return msgspec.json.decode(self._fetch(route, **parameters), type=shape)
        except msgspec.DecodeError as error:
            raise self._no_analyzer(error) from error

    def _ask_field(self, route: str, shape: type[_Value], **parameters: Any) -> _Value:
        """Ask a route whose answer is in a field of the route's own name."""
        answer = self._ask(route, msgspec.defstruct("Answer", [(route, shape)]), **parameters)
        return cast(_Value, getattr(answer, route))

    def _fetch(self, route: str, **parameters: Any) -> bytes:
        url = self._client.url
        reply = self._client.post(f"{API_PATH}/{route}", json.dumps(parameters).encode(), "application/json")
        if reply.status == 200:
            return reply.body
        if reply.status == 401:
            if self._token:
                raise ServerError(f"{url} does not take the token in ${self._variable}")
            raise ServerError(
                f"{url} needs its token in $DPROV_TOKEN, or its read token in $DPROV_READ_TOKEN"
            )
        try:
            status = msgspec.json.decode(reply.body, type=_Status)
        except msgspec.DecodeError:
            raise self._no_analyzer(f"HTTP {reply.status}") from None
        if status.code == _NOT_FOUND:
            raise RefError(status.message)
        if status.code == _UNIMPLEMENTED:
            raise self._no_analyzer(f"HTTP {reply.status}")
        raise (QueryError if reply.status == 400 else ServerError)(f"{url}: {status.message}")

    def _no_analyzer(self, sign: object) -> ServerError:
        return ServerError(
            f"{self._client.url} does not answer as an analyzer does ({sign}). "
            "Give the address of its HTTP port, such as http://localhost:4318"
        )


def _wire(query: QueryLike | None) -> Any:
    return to_wire(as_query(query))


def _in_groups(run_ids: Iterable[str]) -> Sequence[list[str] | None]:
    ids = list(dict.fromkeys(run_ids))
    return [ids[start : start + _IDS_PER_REQUEST] for start in range(0, len(ids), _IDS_PER_REQUEST)]


def _finding(data: dict[str, Any]) -> Finding:
    def with_level(fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {"severity": Severity[fields["severity"].upper()]}

    return msgspec.convert(with_level(data) | {"changes": list(map(with_level, data["changes"]))}, Finding)
