"""The JSON API. Each route takes its parameters from the query string, or from the body of a POST."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from dprov_analyzer.errors import InputError, QueryError, RefError
from dprov_analyzer.otlp.batch import quoted
from dprov_analyzer.otlp.encode import encode_json
from dprov_analyzer.query import TraceQueryDSL
from dprov_analyzer.report.data import finding_data, run_data, summary_data
from dprov_analyzer.runs.lineage import Graph, explain
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.replay import replay
from dprov_analyzer.server.judging import PairJudge
from dprov_analyzer.server.messages import json_reply, read_object
from dprov_analyzer.store.aggregates import Totals
from dprov_analyzer.store.listing import Order, in_order
from dprov_analyzer.store.paths import find_paths
from dprov_analyzer.store.protocol import NameKind, TraceStore
from dprov_analyzer.store.remote import API_PATH, MAX_PAGE

_Limit = Annotated[int, msgspec.Meta(ge=0, le=MAX_PAGE)]
_Offset = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
_Query = str | dict[str, Any] | None
_Ids = str | Annotated[list[str], msgspec.Meta(max_length=MAX_PAGE)]


class _Api:
    """Each public method is the route of that name, and its signature gives the route's parameters."""

    def __init__(self, store: TraceStore, judge: PairJudge) -> None:
        self._store, self._judge = store, judge

    def runs(
        self,
        query: _Query = None,
        context: str | None = None,
        label: str | None = None,
        id_prefix: str = "",
        limit: _Limit = 100,
        offset: _Offset = 0,
        order: Order = "started",
        ascending: bool = False,
    ) -> Any:
        if not id_prefix:
            wanted = TraceQueryDSL().and_(query or "")
            wanted = wanted if context is None else wanted.filter_context_id(context)
            wanted = wanted if label is None else wanted.filter_label(label)
            page = self._store.list_runs(wanted, limit=limit, offset=offset, order=order, ascending=ascending)
            total = self._store.count_runs(wanted)
        elif query:
            raise QueryError("give a query or an id_prefix, not both")
        else:
            found = self._store.find_runs(id_prefix=id_prefix, context=context, label=label)
            page, total = in_order(found, order, ascending)[offset:][:limit], len(found)
        return {"runs": [summary_data(run) for run in page], "total": total}

    def excerpts(self, id: _Ids) -> Any:
        return {"excerpts": self._store.get_excerpts([id] if isinstance(id, str) else id)}

    def run(self, id: str, steps: bool = True) -> Any:
        run = self._get(id)
        return run_data(run) if steps else summary_data(run) | {"gaps": run.gaps}

    def spans(self, trace_id: str) -> Any:
        if spans := self._store.get_spans(trace_id.lower()):
            return msgspec.Raw(encode_json(spans))
        raise RefError(f"the store has no trace {quoted(trace_id)}")

    def duplicates(self, trace_id: str) -> Any:
        return {"duplicates": self._store.duplicate_count(trace_id.lower())}

    def compare(self, golden: str, candidate: str) -> Any:
        return self._judge.data(self._get(golden), self._get(candidate))

    def anomalies(self, id: _Ids | None = None, limit: _Limit = 100, offset: _Offset = 0) -> Any:
        found = self._store.get_anomalies([id] if isinstance(id, str) else id)
        page = found[offset:][:limit]
        return {"anomalies": [finding_data(finding) for finding in page], "total": len(found)}

    def paths(self, query: _Query = None, limit: _Limit = 100) -> Any:
        return {"contexts": find_paths(self._store, query, limit=limit)}

    def replay(self, id: str, at: int | None = None) -> Any:
        run = self._get(id)
        return replay(run, at, duplicates=self._store.duplicate_count(run.trace_id))

    def lineage(self, id: str, step: str | int | None = None) -> Any:
        run = self._get(id)
        if step is None:
            return {"run_id": run.id, "edges": Graph(run).edges}
        return explain(run, step, infer=True)

    def step_names(self) -> Any:
        return {"step_names": self._store.step_names()}

    def names(self, kind: NameKind) -> Any:
        return {"names": self._store.names(kind)}

    def totals(self, query: _Query = None) -> Any:
        return _totals_data(self._store.totals(query))

    def buckets(self, seconds: float, query: _Query = None) -> Any:
        buckets = [
            {"start_ns": bucket.start_ns, "totals": _totals_data(bucket.totals)}
            for bucket in self._store.buckets(query, seconds=seconds)
        ]
        return {"buckets": buckets}

    def releases(self, query: _Query = None) -> Any:
        return {"releases": self._store.releases(query)}

    def population(self, query: _Query = None) -> Any:
        return self._store.population(query)

    def rules(self) -> Any:
        return msgspec.Raw(self._store.rules.to_json().encode())

    def _get(self, run_id: str) -> Run:
        if run := self._store.get_run(run_id):
            return run
        raise RefError(f"the store has no run {quoted(run_id)}")


def _totals_data(totals: Totals) -> dict[str, Any]:
    return msgspec.structs.asdict(totals) | {"tokens": totals.tokens, "cost": totals.cost}


def routes(store: TraceStore, judge: PairJudge) -> list[Route]:
    api = _Api(store, judge)
    return [_route(getattr(api, name)) for name in vars(_Api) if not name.startswith("_")]


def _route(answer: Callable[..., Any]) -> Route:
    fields = [
        (name, given.annotation, msgspec.NODEFAULT if given.default is given.empty else given.default)
        for name, given in inspect.signature(answer).parameters.items()
    ]
    # An unknown parameter is an error, since a misspelt filter would match every run.
    parameters = msgspec.defstruct("Parameters", fields, forbid_unknown_fields=True)

    async def endpoint(request: Request) -> Response:
        given = await read_object(request) if request.method == "POST" else {}
        for key in request.query_params:
            first, *more = request.query_params.getlist(key)
            given[key] = [first, *more] if more else first
        try:
            arguments = msgspec.structs.asdict(msgspec.convert(given, parameters, strict=False))
        except msgspec.ValidationError as error:
            raise InputError(f"wrong parameters: {error}") from None
        return await run_in_threadpool(lambda: json_reply(answer(**arguments)))

    return Route(f"{API_PATH}/{answer.__name__.replace('_', '-')}", endpoint, methods=["GET", "POST"])
