"""The JSON API. Each route takes its parameters from the query string, or from the body of a POST."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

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

_Asked = TypeVar("_Asked", bound="_Parameters")
_Limit = Annotated[int, msgspec.Meta(ge=0, le=MAX_PAGE)]
_Offset = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
_Query = str | dict[str, Any] | None


class _Parameters(msgspec.Struct, forbid_unknown_fields=True):
    """A route's parameters. An unknown one is an error, since a misspelt filter would match every run."""


class _Runs(_Parameters):
    query: _Query = None
    context: str | None = None
    label: str | None = None
    id_prefix: str = ""
    limit: _Limit = 100
    offset: _Offset = 0
    order: Order = "started"
    ascending: bool = False


class _Excerpts(_Parameters):
    id: str | Annotated[list[str], msgspec.Meta(max_length=MAX_PAGE)]


class _Run(_Parameters):
    id: str
    steps: bool = True


class _Trace(_Parameters):
    trace_id: str


class _Pair(_Parameters):
    golden: str
    candidate: str


class _Anomalies(_Parameters):
    id: str | Annotated[list[str], msgspec.Meta(max_length=MAX_PAGE)] | None = None
    limit: _Limit = 100
    offset: _Offset = 0


class _Paths(_Parameters):
    query: _Query = None
    limit: _Limit = 100


class _Selection(_Parameters):
    query: _Query = None


class _Buckets(_Parameters):
    seconds: float
    query: _Query = None


class _Names(_Parameters):
    kind: NameKind


class _Replay(_Parameters):
    id: str
    at: int | None = None


class _Lineage(_Parameters):
    id: str
    step: str | int | None = None


class _Answers(msgspec.Struct):
    store: TraceStore
    judge: PairJudge

    def runs(self, asked: _Runs) -> Any:
        if not asked.id_prefix:
            query = TraceQueryDSL().and_(asked.query or "")
            query = query if asked.context is None else query.filter_context_id(asked.context)
            query = query if asked.label is None else query.filter_label(asked.label)
            page = self.store.list_runs(
                query, limit=asked.limit, offset=asked.offset, order=asked.order, ascending=asked.ascending
            )
            total = self.store.count_runs(query)
        elif asked.query:
            raise QueryError("give a query or an id_prefix, not both")
        else:
            found = self.store.find_runs(id_prefix=asked.id_prefix, context=asked.context, label=asked.label)
            found = in_order(found, asked.order, asked.ascending)
            page, total = found[asked.offset :][: asked.limit], len(found)
        return {"runs": [summary_data(run) for run in page], "total": total}

    def excerpts(self, asked: _Excerpts) -> Any:
        return {"excerpts": self.store.get_excerpts([asked.id] if isinstance(asked.id, str) else asked.id)}

    def run(self, asked: _Run) -> Any:
        run = self._get(asked.id)
        return run_data(run) if asked.steps else summary_data(run) | {"gaps": run.gaps}

    def spans(self, asked: _Trace) -> Any:
        if spans := self.store.get_spans(asked.trace_id.lower()):
            return msgspec.Raw(encode_json(spans))
        raise RefError(f"the store has no trace {quoted(asked.trace_id)}")

    def duplicates(self, asked: _Trace) -> Any:
        return {"duplicates": self.store.duplicate_count(asked.trace_id.lower())}

    def compare(self, asked: _Pair) -> Any:
        return self.judge.data(self._get(asked.golden), self._get(asked.candidate))

    def anomalies(self, asked: _Anomalies) -> Any:
        found = self.store.get_anomalies([asked.id] if isinstance(asked.id, str) else asked.id)
        page = found[asked.offset :][: asked.limit]
        return {"anomalies": [finding_data(finding) for finding in page], "total": len(found)}

    def paths(self, asked: _Paths) -> Any:
        return {"contexts": find_paths(self.store, asked.query, limit=asked.limit)}

    def replay(self, asked: _Replay) -> Any:
        run = self._get(asked.id)
        return replay(run, asked.at, duplicates=self.store.duplicate_count(run.trace_id))

    def lineage(self, asked: _Lineage) -> Any:
        run = self._get(asked.id)
        return (
            {"run_id": run.id, "edges": Graph(run).edges}
            if asked.step is None
            else explain(run, asked.step, infer=True)
        )

    def step_names(self, _: _Parameters) -> Any:
        return {"step_names": self.store.step_names()}

    def names(self, asked: _Names) -> Any:
        return {"names": self.store.names(asked.kind)}

    def totals(self, asked: _Selection) -> Any:
        return _totals_data(self.store.totals(asked.query))

    def buckets(self, asked: _Buckets) -> Any:
        found = self.store.buckets(asked.query, seconds=asked.seconds)
        return {
            "buckets": [
                {"start_ns": bucket.start_ns, "totals": _totals_data(bucket.totals)} for bucket in found
            ]
        }

    def releases(self, asked: _Selection) -> Any:
        return {"releases": self.store.releases(asked.query)}

    def population(self, asked: _Selection) -> Any:
        return msgspec.Raw(msgspec.json.encode(self.store.population(asked.query)))

    def rules(self, _: _Parameters) -> Any:
        return msgspec.Raw(self.store.rules.to_json().encode())

    def _get(self, run_id: str) -> Run:
        if run := self.store.get_run(run_id):
            return run
        raise RefError(f"the store has no run {quoted(run_id)}")


def _totals_data(totals: Totals) -> dict[str, Any]:
    return msgspec.structs.asdict(totals) | {"tokens": totals.tokens, "cost": totals.cost}


def routes(store: TraceStore, judge: PairJudge) -> list[Route]:
    answers = _Answers(store, judge)
    return [
        _route("runs", _Runs, answers.runs),
        _route("excerpts", _Excerpts, answers.excerpts),
        _route("run", _Run, answers.run),
        _route("spans", _Trace, answers.spans),
        _route("duplicates", _Trace, answers.duplicates),
        _route("compare", _Pair, answers.compare),
        _route("anomalies", _Anomalies, answers.anomalies),
        _route("paths", _Paths, answers.paths),
        _route("replay", _Replay, answers.replay),
        _route("lineage", _Lineage, answers.lineage),
        _route("step-names", _Parameters, answers.step_names),
        _route("names", _Names, answers.names),
        _route("totals", _Selection, answers.totals),
        _route("buckets", _Buckets, answers.buckets),
        _route("releases", _Selection, answers.releases),
        _route("population", _Selection, answers.population),
        _route("rules", _Parameters, answers.rules),
    ]


def _route(name: str, parameters: type[_Asked], answer: Callable[[_Asked], Any]) -> Route:
    async def endpoint(request: Request) -> Response:
        given = await read_object(request) if request.method == "POST" else {}
        for key in request.query_params:
            first, *more = request.query_params.getlist(key)
            given[key] = [first, *more] if more else first
        try:
            asked = msgspec.convert(given, parameters, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"wrong parameters: {error}") from None
        return await run_in_threadpool(lambda: json_reply(answer(asked)))

    return Route(f"{API_PATH}/{name}", endpoint, methods=["GET", "POST"])
