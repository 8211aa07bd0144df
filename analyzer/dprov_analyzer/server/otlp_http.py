"""OTLP over HTTP."""

import asyncio
from collections.abc import Callable

from google.protobuf.json_format import MessageToDict
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from dprov_analyzer.otlp.batch import Batch, CheckedRequest
from dprov_analyzer.otlp.compression import decompress
from dprov_analyzer.otlp.limits import MAX_REQUEST_BYTES
from dprov_analyzer.server import decoding
from dprov_analyzer.server.errors import MediaTypeError
from dprov_analyzer.server.intake import Intake, Receipt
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

_Decoder = Callable[[bytes], Batch | CheckedRequest]
_DECODERS: dict[str, _Decoder] = {
    PROTOBUF: decoding.protobuf_spans,
    JSON: decoding.json_spans,
}
_LOG_DECODERS: dict[str, Callable[[bytes], Batch]] = {
    PROTOBUF: decoding.protobuf_logs,
    JSON: decoding.json_logs,
}


def routes(intake: Intake) -> list[Route]:
    async def export_traces(request: Request) -> Response:
        try:
            receipt = await receive_spans(request, intake, _decoder(request))
        except Exception as error:
            return refusal_reply(request, intake.refuse(error))
        return _reply(request, receipt)

    async def export_logs(request: Request) -> Response:
        _decoder(request)
        decode, encoding = _LOG_DECODERS[media_type(request)], request.headers.get("content-encoding", "")
        try:
            with intake.admit() as hold:
                body = await read_body(request, MAX_REQUEST_BYTES, hold)
                await asyncio.wrap_future(intake.export_logs(lambda: decode(decompress(body, encoding))))
        except Exception as error:
            return refusal_reply(request, intake.refuse(error))
        return _reply(request, Receipt())

    async def acknowledge(request: Request) -> Response:
        """Accept an export of another signal, and discard it.

        One endpoint variable serves all signals, and senders would log a refusal of metrics for ever.
        """
        _decoder(request)
        async for _ in body_pieces(request, MAX_REQUEST_BYTES):
            pass
        intake.acknowledge_other_signal()
        return _reply(request, Receipt())

    return [
        Route("/v1/traces", export_traces, methods=["POST"]),
        Route("/v1/logs", export_logs, methods=["POST"]),
        Route("/v1/metrics", acknowledge, methods=["POST"]),
    ]


async def receive_spans(request: Request, intake: Intake, decode: _Decoder) -> Receipt:
    encoding = request.headers.get("content-encoding", "")
    with intake.admit() as hold:
        body = await read_body(request, MAX_REQUEST_BYTES, hold)
        return await asyncio.wrap_future(intake.export(lambda: decode(decompress(body, encoding))))


def _decoder(request: Request) -> _Decoder:
    if decoder := _DECODERS.get(media_type(request)):
        return decoder
    raise MediaTypeError(f"the Content-Type must be {PROTOBUF} or {JSON}")


def _reply(request: Request, receipt: Receipt) -> Response:
    response = export_response(receipt)
    if media_type(request) == PROTOBUF:
        return Response(response.SerializeToString(), media_type=PROTOBUF)
    return json_reply(MessageToDict(response))
