"""OTLP over gRPC."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NoReturn

import grpc
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]

from dprov_analyzer.errors import InputError, ServerError
from dprov_analyzer.otlp.compression import decompress
from dprov_analyzer.otlp.limits import MAX_REQUEST_BYTES
from dprov_analyzer.server import decoding, limits
from dprov_analyzer.server.errors import BusyError, Refusal
from dprov_analyzer.server.intake import Decode, Intake, Receipt
from dprov_analyzer.server.messages import error_status, export_response
from dprov_analyzer.server.options import ServerOptions
from dprov_analyzer.server.sockets import Address, connection_limit, listen
from dprov_analyzer.server.tokens import Right, bearer_token, require

_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Before grpcio 1.84 it inflates a message whole, and only then looks at its size.
    ("grpc.per_message_decompression", 0),
    # By default a second server binds a taken port without a word, and gets half the traffic.
    ("grpc.so_reuseport", 0),
    # Probing widens the window until whole messages are buffered for calls that were not admitted.
    ("grpc.http2.bdp_probe", 0),
    # Drop a peer that vanished in the middle of a message.
    ("grpc.keepalive_time_ms", int(limits.MAX_SILENCE_SECONDS * 1000)),
    # A Collector with keepalive switched on would be cut off for "too many pings".
    ("grpc.http2.max_ping_strikes", 0),
)
# A message's size is known only once it is here, so only a few may be on their way.
_MESSAGES_READ_AT_ONCE = 3
# Threads beyond the admitted exports, so that a refusal never waits for one.
_THREADS_FOR_REFUSALS = 4


class GrpcListener:
    def __init__(self, address: Address, options: ServerOptions, intake: Intake) -> None:
        self._options = options
        self._intake = intake
        self._reading = threading.Semaphore(_MESSAGES_READ_AT_ONCE)
        self._reading_since: dict[grpc.ServicerContext, float] = {}
        self._threads = ThreadPoolExecutor(
            limits.MAX_CONCURRENT_EXPORTS + _THREADS_FOR_REFUSALS, "dprov-grpc"
        )
        # Export is unary. On the wire a stream of one message is the same, and it lets the handler
        # check the token and the backlog before the message is read.
        handlers = [
            grpc.method_handlers_generic_handler(
                f"opentelemetry.proto.collector.{service}",
                {"Export": grpc.stream_unary_rpc_method_handler(method)},
            )
            for service, method in (
                (
                    "trace.v1.TraceService",
                    partial(self._export, decoding.protobuf_spans, intake.export_spans),
                ),
                ("logs.v1.LogsService", partial(self._export, decoding.protobuf_logs, intake.export_logs)),
                ("metrics.v1.MetricsService", self._acknowledge),
            )
        ]
        idle_limits = (
            ("grpc.server_handshake_timeout_ms", int(limits.MAX_SILENCE_SECONDS * 1000)),
            ("grpc.max_connection_idle_ms", int(limits.MAX_IDLE_SECONDS * 1000)),
            ("grpc.max_allowed_incoming_connections", connection_limit(limits.MAX_GRPC_CONNECTIONS)),
        )
        self._server = grpc.server(self._threads, handlers, options=(*_CHANNEL_OPTIONS, *idle_limits))
        self.address = self._bind(address)
        self._server.start()

    def begin_stop(self) -> None:
        self._stopped = self._server.stop(limits.DRAIN_SECONDS)

    def wait_stopped(self) -> None:
        self._stopped.wait()
        self._threads.shutdown()

    def _bind(self, address: Address) -> Address:
        # gRPC does not say why a bind failed, and is content with one of a name's addresses.
        # Plain sockets find out first.
        targets = []
        for probe in listen(address, "--grpc"):
            with probe:
                targets.append(Address(*probe.getsockname()[:2]))
        cert, key = self._options.tls_cert, self._options.tls_key
        for target in targets:
            try:
                if cert and key:
                    credentials = grpc.ssl_server_credentials([(key.read_bytes(), cert.read_bytes())])
                    self._server.add_secure_port(str(target), credentials)
                else:
                    self._server.add_insecure_port(str(target))
            except RuntimeError as error:
                raise ServerError(f"cannot listen for gRPC on {target}") from error
        return Address(address.host, targets[0].port)

    def _export(
        self,
        decode: decoding.Decoder,
        store: Callable[[Decode], Future[Receipt]],
        messages: Iterator[bytes],
        context: grpc.ServicerContext,
    ) -> bytes:
        try:
            self._authorize(context)
            with self._intake.admit() as hold:
                body = self._read(messages, context)
                hold(len(body))
                receipt = store(lambda: decode(_inflated(body))).result()
        except Exception as error:
            _abort(context, self._intake.refuse(error))
        return export_response(receipt).SerializeToString()

    def _acknowledge(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        try:
            self._authorize(context)
            self._read(messages, context)
        except Exception as error:
            _abort(context, self._intake.refuse(error))
        self._intake.acknowledge_other_signal()
        return b""

    def _authorize(self, context: grpc.ServicerContext) -> None:
        offered = next((value for key, value in context.invocation_metadata() if key == "authorization"), "")
        require(Right.SEND, self._options.rights_of(bearer_token(str(offered))))

    def _read(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        if not self._reading.acquire(timeout=limits.MAX_BACKLOG_SECONDS):
            self._cancel_stalled()
            raise BusyError("the analyzer is behind: other exports are still arriving")
        self._reading_since[context] = time.monotonic()
        try:
            return next(messages)
        except (StopIteration, grpc.RpcError) as error:
            # gRPC has already answered for itself, with RESOURCE_EXHAUSTED if it was the size.
            raise InputError("a gRPC message was cut off, or is past the size limit") from error
        finally:
            del self._reading_since[context]
            self._reading.release()

    def _cancel_stalled(self) -> None:
        """Cancel the calls whose message is overdue.

        A peer that answers pings and never ends its message would keep its place for ever.
        """
        for context, since in self._reading_since.copy().items():
            if time.monotonic() - since > limits.MAX_SILENCE_SECONDS:
                context.cancel()


def _inflated(message: bytes) -> bytes:
    """Decompress a message if its first bytes show that it is compressed.

    gRPC does not pass on the flag that says so. No request begins as gzip or zlib data does.
    """
    is_zlib = len(message) > 1 and message[0] & 0x8F == 8 and int.from_bytes(message[:2]) % 31 == 0
    return decompress(message, "deflate" if is_zlib else "gzip" if message[:2] == b"\x1f\x8b" else "")


def _abort(context: grpc.ServicerContext, refusal: Refusal) -> NoReturn:
    if refusal.retryable:
        retry = RetryInfo(retry_delay={"seconds": limits.RETRY_AFTER_SECONDS})
        status = error_status(refusal)
        status.details.add().Pack(retry)
        # The first trailer is the standard one; Python's exporter reads only the second.
        context.set_trailing_metadata(
            (
                ("grpc-status-details-bin", status.SerializeToString()),
                ("google.rpc.retryinfo-bin", retry.SerializeToString()),
            )
        )
    context.abort(grpc.StatusCode[refusal.code], refusal.message)
