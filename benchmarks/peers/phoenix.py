"""Phoenix's ingest. Its gRPC port binds every interface, so it runs in a network namespace of its own."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.clocks import Cost
from benchmarks.exporters import over_http
from benchmarks.peers.environments import program
from benchmarks.processes import CHECKOUT, peak_bytes, running, timed_in, wait_until
from benchmarks.setting import Setting
from benchmarks.workloads.agent import agent_runs
from benchmarks.workloads.traffic import traffic_of

_HOST, _PORT = "127.0.0.1", 6006
_ISOLATED = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
_SETTINGS = {
    "PHOENIX_HOST": _HOST,
    "PHOENIX_PORT": str(_PORT),
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
}


class NoNamespaceError(Exception):
    """This machine gives no network namespace, and Phoenix is not run without one."""


@dataclass(frozen=True)
class Ingested:
    per_span: Cost
    idle_bytes: int
    # What its store grew by. An empty one is large already.
    share_of_wire: float


def ingest(setting: Setting, runs: int) -> Ingested:
    try:
        subprocess.run([*_ISOLATED, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise NoNamespaceError(
            "it needs `unshare`, `ip` and the right to make a network namespace"
        ) from error
    arguments = program(setting, "phoenix", "phoenix"), setting.folder, str(runs)
    command = [*_ISOLATED, sys.executable, "-m", __name__, *arguments]
    output = subprocess.check_output(command, cwd=CHECKOUT, env=setting.environment)
    cpu, wall, idle_bytes, share_of_wire = json.loads(output)
    return Ingested(Cost(cpu, wall), idle_bytes, share_of_wire)


def _inside_namespace(phoenix: Path, folder: Path, runs: int) -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This network namespace has more than loopback.")
    traffic, db, log = traffic_of(agent_runs(runs)), folder / "phoenix.db", folder / "phoenix.log"
    environment = os.environ | _SETTINGS | {"PHOENIX_WORKING_DIR": str(folder)}
    with running([phoenix, "serve"], folder, environment, log) as process:
        wait_until(_is_listening, process, log)
        idle_bytes, empty_bytes = peak_bytes(process), _used_bytes(db)

        def send_and_wait() -> None:
            over_http(f"{_HOST}:{_PORT}", traffic.requests)
            # It answers before it stores.
            wait_until(lambda: _stored_spans(db) == traffic.spans, process, log)

        cost = timed_in(process, send_and_wait) / traffic.spans
    print(json.dumps([cost.cpu, cost.wall, idle_bytes, (_used_bytes(db) - empty_bytes) / traffic.wire_bytes]))


def _is_listening() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, _PORT)) == 0


def _stored_spans(db: Path) -> int:
    return _number(db, "SELECT count(*) FROM spans")


def _used_bytes(db: Path) -> int:
    return _number(db, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")


def _number(db: Path, sql: str) -> int:
    with closing(sqlite3.connect(db)) as connection:
        return int(connection.execute(sql).fetchone()[0])


if __name__ == "__main__":
    _inside_namespace(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
