"""OTLP over HTTP."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future

from google.protobuf.json_format import MessageToDict
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from dprov_analyzer.otlp.compression import decompress
from dprov_analyzer.otlp.limits import MAX_REQUEST_BYTES
from dprov_analyzer.server import decoding
from dprov_analyzer.server.errors import MediaTypeError
from dprov_analyzer.server.intake import Decode, Intake, Receipt
from dprov_analyzer.server.messages import (
    JSON,
    PROTOBUF,
    body_pieces,
    export_response,
    json_reply,
    media_type,
    read_body,
    refusal_reply,
)


def routes(intake: Intake) -> list[Route]:
    async def export_traces(request: Request) -> Response:
        try:
            decode = decoding.protobuf_spans if _is_protobuf(request) else decoding.json_spans
            return _reply(request, await receive(request, intake, decode, intake.export_spans))
        except Exception as error:
            return refusal_reply(request, intake.refuse(error))

    async def export_logs(request: Request) -> Response:
        decode = decoding.protobuf_logs if _is_protobuf(request) else decoding.json_logs
        try:
            return _reply(request, await receive(request, intake, decode, intake.export_logs))
        except Exception as error:
            return refusal_reply(request, intake.refuse(error))

    async def acknowledge(request: Request) -> Response:
        """Accept an export of another signal, and discard it.

        One endpoint variable serves all signals, and senders would log a refusal of metrics for ever.
        """
        reply = _reply(request, Receipt())
        async for _ in body_pieces(request, MAX_REQUEST_BYTES):
            pass
        intake.acknowledge_other_signal()
        return reply

    return [
        Route("/v1/traces", export_traces, methods=["POST"]),
        Route("/v1/logs", export_logs, methods=["POST"]),
        Route("/v1/metrics", acknowledge, methods=["POST"]),
    ]


async def receive(
    request: Request, intake: Intake, decode: decoding.Decoder, store: Callable[[Decode], Future[Receipt]]
) -> Receipt:
    encoding = request.headers.get("content-encoding", "")
    with intake.admit() as hold:
        body = await read_body(request, MAX_REQUEST_BYTES, hold)
        return await asyncio.wrap_future(store(lambda: decode(decompress(body, encoding))))


def _is_protobuf(request: Request) -> bool:
    """Tell protobuf from JSON, and refuse any other type."""
    if media_type(request) not in (PROTOBUF, JSON):
        raise MediaTypeError(f"the Content-Type must be {PROTOBUF} or {JSON}")
    return media_type(request) == PROTOBUF


def _reply(request: Request, receipt: Receipt) -> Response:
    response = export_response(receipt)
    if _is_protobuf(request):
        return Response(response.SerializeToString(), media_type=PROTOBUF)
    return json_reply(MessageToDict(response))
