"""Reading HTTP requests within limits, and the replies of both protocols."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

import msgspec
from google.rpc import code_pb2, status_pb2  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from dprov_analyzer.errors import InputError, LimitError
from dprov_analyzer.otlp.limits import in_words
from dprov_analyzer.server import limits
from dprov_analyzer.server.errors import BusyError, Refusal
from dprov_analyzer.server.intake import Receipt

JSON = "application/json"
PROTOBUF = "application/x-protobuf"
# Browsers ask their user for Basic credentials, and use those in an address only when challenged.
_CHALLENGES = ('Basic realm="dprov: any user name, with the token as the password"', 'Bearer realm="dprov"')


def media_type(request: Request) -> str:
    named = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    return PROTOBUF if named == "application/protobuf" else named


async def body_pieces(request: Request, max_bytes: int) -> AsyncIterator[bytes]:
    too_large = LimitError(f"the request is larger than the limit of {in_words(max_bytes)}")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    stream, size = request.stream(), 0
    while True:
        try:
            async with asyncio.timeout(limits.MAX_SILENCE_SECONDS):
                piece = await anext(stream, None)
        except TimeoutError as error:
            raise BusyError("the rest of the request did not arrive in time") from error
        except ClientDisconnect as error:
            raise InputError("the sender hung up in the middle of its request") from error
        if piece is None:
            return
        size += len(piece)
        if size > max_bytes:
            raise too_large
        yield piece


async def read_body(request: Request, max_bytes: int, hold: Callable[[int], None] | None = None) -> bytes:
    pieces = []
    async for piece in body_pieces(request, max_bytes):
        if hold:
            hold(len(piece))
        pieces.append(piece)
    return b"".join(pieces)


async def read_object(request: Request) -> dict[str, Any]:
    """Read a POST's body as a JSON object."""
    body = await read_body(request, limits.MAX_QUERY_BODY_BYTES)
    try:
        return msgspec.json.decode(body, type=dict[str, Any])
    except ValueError as error:
        raise InputError(f"the body is not a JSON object: {error}") from None
    except RecursionError:
        raise LimitError("the body is nested too deeply") from None


def json_reply(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type=JSON)


def refusal_reply(request: Request, refusal: Refusal) -> Response:
    """Reply with a `google.rpc.Status` in the request's own encoding, as OTLP asks. The API does the same."""
    status = error_status(refusal)
    if media_type(request) == PROTOBUF:
        reply = Response(status.SerializeToString(), refusal.http_status, media_type=PROTOBUF)
    else:
        reply = json_reply({"code": status.code, "message": status.message}, refusal.http_status)
    if refusal.retryable:
        reply.headers["retry-after"] = str(limits.RETRY_AFTER_SECONDS)
    if refusal.code == "UNAUTHENTICATED":
        for challenge in _CHALLENGES:
            reply.headers.append("www-authenticate", challenge)
    return reply


def export_response(receipt: Receipt) -> ExportTraceServiceResponse:
    response = ExportTraceServiceResponse()
    if receipt.rejected or receipt.message:
        response.partial_success.rejected_spans = receipt.rejected
        response.partial_success.error_message = receipt.message
    return response


def error_status(refusal: Refusal) -> status_pb2.Status:
    return status_pb2.Status(code=code_pb2.Code.Value(refusal.code), message=refusal.message)
