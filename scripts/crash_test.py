"""Kill `dprov serve` at random moments under load, and check that it kept its word.

    python scripts/crash_test.py --kills 200

Senders export over HTTP and gRPC, in batches that cut across traces, and resend what was not
acknowledged, as real exporters do. After each kill, and before anything is resent, every span that
was acknowledged must be in the store. At the end so must every span of every round, none may
count twice, and SQLite's integrity check must pass. Exits with 1 otherwise.
"""

import argparse
import http.client
import random
import re
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import grpc

from dprov_analyzer.otlp.encode import encode_protobuf
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.store.sqlite import SQLiteTraceStore

GRPC_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
SPANS_PER_TRACE = 20
SPANS_PER_BATCH = 128
# Longer than the server waits before it analyses a trace, so that kills also land in that work.
MAX_SECONDS_BEFORE_KILL = 1.5

Send = Callable[[bytes], bool]
SpanIds = dict[str, set[str]]


def endless_spans(chance: random.Random) -> Iterator[Span]:
    while True:
        trace_id, now = chance.randbytes(16).hex(), time.time_ns()
        for number in range(SPANS_PER_TRACE, 0, -1):
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": f"tool_{number}",
                "gen_ai.tool.call.result": chance.randbytes(100).hex(),
            }
            parent_id = "" if number == 1 else f"{1:016x}"
            yield Span(trace_id, f"{number:016x}", parent_id, "call", now + number, now + number, attributes)


@contextmanager
def over_http(address: str) -> Iterator[Send]:
    def send(body: bytes) -> bool:
        try:
            connection.request("POST", "/v1/traces", body, {"content-type": "application/x-protobuf"})
            reply = connection.getresponse()
            return (reply.status, reply.read()) == (200, b"")
        except (OSError, http.client.HTTPException):
            return False

    with closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        yield send


@contextmanager
def over_grpc(address: str) -> Iterator[Send]:
    def send(body: bytes) -> bool:
        try:
            return export(body, timeout=30) == b""
        except grpc.RpcError:
            return False

    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(GRPC_EXPORT)
        yield send


class Sender:
    def __init__(self, protocol: str, seed: int) -> None:
        self.protocol = protocol
        self._spans = endless_spans(random.Random(seed))
        self.unacknowledged: list[Span] = []
        self.acknowledged: list[Span] = []

    def send_until_refused(self, address: str, under_load: threading.Event) -> None:
        self.acknowledged = []
        with (over_http if self.protocol == "HTTP" else over_grpc)(address) as send:
            while True:
                batch = self.unacknowledged or [next(self._spans) for _ in range(SPANS_PER_BATCH)]
                self.unacknowledged = batch
                if not send(encode_protobuf(batch)):
                    return
                self.acknowledged += batch
                self.unacknowledged = []
                under_load.set()


def load_and_kill(db: Path, senders: list[Sender], seconds: float) -> None:
    command = [sys.executable, "-m", "dprov_analyzer", "serve", "--db", str(db)]
    command += ["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=db.parent) as server:
        try:
            assert server.stdout
            announced = server.stdout.readline() + server.stdout.readline()
            addresses = dict(re.findall(r"OTLP/(\w+) +http://(\S+)", announced))
            if not addresses:
                sys.exit("the server did not start")
            under_load = threading.Event()
            threads = [
                threading.Thread(target=each.send_until_refused, args=[addresses[each.protocol], under_load])
                for each in senders
            ]
            for thread in threads:
                thread.start()
            if not under_load.wait(60):
                sys.exit("the server acknowledged nothing")
            time.sleep(seconds)
        finally:
            server.kill()
    for thread in threads:
        thread.join()


def count_lost(db: Path, acknowledged: SpanIds) -> int:
    with closing(SQLiteTraceStore(db, create=False)) as store:
        return sum(
            len(span_ids - {span.span_id for span in store.get_spans(trace_id)})
            for trace_id, span_ids in acknowledged.items()
        )


def count_doubled(db: Path, trace_ids: set[str]) -> int:
    """How far the store's own count of spans is above that of the distinct ones."""
    with closing(SQLiteTraceStore(db, create=False)) as store:
        distinct = sum(len({span.span_id for span in store.get_spans(each)}) for each in trace_ids)
        return store.stats().spans - distinct


def runs_not_whole(db: Path, acknowledged: SpanIds) -> int:
    """Traces that were acknowledged in full and are not listed as one complete run of that size."""
    with closing(SQLiteTraceStore(db, create=False)) as store:
        listed = defaultdict(list)
        for run in store.list_runs():
            listed[run.trace_id].append((run.complete, run.span_count))
    whole = [trace_id for trace_id, span_ids in acknowledged.items() if len(span_ids) == SPANS_PER_TRACE]
    return sum(listed[trace_id] != [(True, SPANS_PER_TRACE)] for trace_id in whole)


def crash_test(db: Path, kills: int, seed: int) -> bool:
    chance = random.Random(seed)
    senders = [Sender(protocol, chance.getrandbits(64)) for protocol in ("HTTP", "HTTP", "gRPC", "gRPC")]
    everything: SpanIds = defaultdict(set)
    for kill in range(1, kills + 1):
        load_and_kill(db, senders, chance.uniform(0, MAX_SECONDS_BEFORE_KILL))
        this_round: SpanIds = defaultdict(set)
        for span in (span for sender in senders for span in sender.acknowledged):
            span_id = sys.intern(span.span_id)
            this_round[span.trace_id].add(span_id)
            everything[span.trace_id].add(span_id)
        if lost := count_lost(db, this_round):
            print(f"after kill {kill}: {lost} lost")
            return False
    lost = count_lost(db, everything)
    # A batch that was never acknowledged may have been stored all the same.
    in_doubt = {span.trace_id for sender in senders for span in sender.unacknowledged}
    doubled = count_doubled(db, everything.keys() | in_doubt)
    wrong_runs = runs_not_whole(db, everything)
    with closing(sqlite3.connect(db)) as connection:
        (integrity,) = connection.execute("PRAGMA integrity_check").fetchone()
    print(
        f"{kills} kills, {sum(map(len, everything.values())):,} spans acknowledged: "
        f"{lost} lost, {doubled} doubled, {wrong_runs} runs wrong, integrity {integrity}"
    )
    return (lost, doubled, wrong_runs, integrity) == (0, 0, 0, "ok")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if crash_test(Path(folder, "runs.db"), arguments.kills, arguments.seed) else 1)


if __name__ == "__main__":
    main()
