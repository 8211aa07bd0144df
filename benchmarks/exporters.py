"""Encoded requests to a server, one after the other on one connection, as an exporter sends them."""

from collections.abc import Iterable
from contextlib import closing
from http.client import HTTPConnection

import grpc

_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def over_http(address: str, requests: Iterable[bytes]) -> None:
    with closing(HTTPConnection(address)) as connection:
        for request in requests:
            connection.request("POST", "/v1/traces", request, {"Content-Type": "application/x-protobuf"})
            reply = connection.getresponse()
            body = reply.read()
            if reply.status != 200:
                raise RuntimeError(f"an export was answered with {reply.status}: {body!r}")


def over_grpc(address: str, requests: Iterable[bytes]) -> None:
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        export = channel.unary_unary(_EXPORT)
        for request in requests:
            export(request)


EXPORTERS = {"HTTP": over_http, "gRPC": over_grpc}
