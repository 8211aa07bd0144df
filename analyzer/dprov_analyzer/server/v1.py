"""The two routes of DProvenanceKit's Trace Specification v1."""

import json
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from dprov_analyzer.errors import InputError, LimitError, QueryError
from dprov_analyzer.otlp.batch import Batch, quoted
from dprov_analyzer.otlp.formats.dpk import events_to_spans
from dprov_analyzer.query import from_wire
from dprov_analyzer.runs.model import RunSummary
from dprov_analyzer.server import limits
from dprov_analyzer.server.counting import check_json
from dprov_analyzer.server.intake import Intake
from dprov_analyzer.server.messages import json_reply, read_object, refusal_reply
from dprov_analyzer.server.otlp_http import receive
from dprov_analyzer.store.protocol import RunReader

_SCHEMA_VERSION = "1.0"
_DEFAULT_LIMIT = 100


def ingest_route(intake: Intake) -> Route:
    async def ingest(request: Request) -> Response:
        events = 0

        def decode(body: bytes) -> Batch:
            nonlocal events
            batch = events_to_spans(_parsed(body))
            if batch.rejected and not batch.spans:
                raise InputError("; ".join(batch.problems))
            # The conversion adds a root for each run, which is no event of the sender's.
            events = sum(1 for span in batch.spans if span.parent_id) + batch.rejected
            return batch

        try:
            receipt = await receive(request, intake, decode, intake.export_spans)
        except Exception as error:
            return refusal_reply(request, intake.refuse(error))
        rejected = min(events, receipt.rejected)
        problems = {"rejected": rejected, "message": receipt.message} if receipt.message else {}
        return json_reply({"accepted": events - rejected, **problems})

    return Route("/ingest", ingest, methods=["POST"])


def _parsed(body: bytes) -> Any:
    """Parse a body. Unlike msgspec, the standard parser does not fail a whole batch on one broken string."""
    check_json(body, limits.MAX_TRACE_COUNTS)
    try:
        return json.loads(body.decode("utf-8-sig", "replace"))
    except ValueError as error:
        raise InputError(f"the body is not JSON: {error}") from None
    except RecursionError:
        raise LimitError("the body is nested too deeply") from None


def query_route(store: RunReader) -> Route:
    async def query(request: Request) -> Response:
        return await run_in_threadpool(_answer, store, await read_object(request))

    return Route("/query", query, methods=["POST"])


def _answer(store: RunReader, body: dict[str, Any]) -> Response:
    version, limit = body.get("schemaVersion", ""), body.get("limit")
    if version != _SCHEMA_VERSION:
        return json_reply(
            {"error": "UNSUPPORTED_SCHEMA", "expected": _SCHEMA_VERSION, "received": version}, 422
        )
    if limit is None:
        limit = _DEFAULT_LIMIT
    if type(limit) is not int or not 0 <= limit < 2**63:
        raise QueryError(f"the limit must be a whole number, 0 or more, not {quoted(limit)}")
    if "dsl" not in body:
        raise QueryError('the body has no "dsl"; {"type": "and", "nodes": []} matches every run')
    return json_reply(
        {"runs": [_run_row(run) for run in store.list_runs(from_wire(body["dsl"]), limit=limit)]}
    )


def _run_row(run: RunSummary) -> dict[str, Any]:
    """The columns of v1's table of runs, whose times are in microseconds."""
    return {
        "run_id": run.id,
        "context_id": run.context,
        "start_time": run.start_ns // 1000,
        "end_time": run.end_ns // 1000,
        "event_count": run.step_count,
        "fingerprint": run.fingerprint,
    }
