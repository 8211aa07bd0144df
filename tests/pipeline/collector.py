"""A real Collector on one of the configs that the project ships."""

import socket
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tests.pipeline.programs import ROOT, clean_environment, tool
from tests.servers import eventually

CONFIGS = ROOT / "collector-config"
# Its own metrics would take a fixed port.
_NO_TELEMETRY = "service::telemetry::metrics::level: none"


@dataclass
class Collector:
    process: subprocess.Popen
    grpc_url: str
    http_url: str


def collector_binary():
    return tool("otelcol-dprov", ".ci/collector")


def free_addresses(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]


@contextmanager
def running_collector(config, folder, *changes, **variables):
    """Each change is a line of YAML to lay over the config, with `::` between its keys."""
    command = [collector_binary(), "--config", CONFIGS / config]
    command += [f"--config=yaml:{change}" for change in (_NO_TELEMETRY, *changes)]
    grpc, http = free_addresses(2)
    environment = clean_environment(LISTEN_GRPC=grpc, LISTEN_HTTP=http, **variables)
    log = folder / "collector.log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, env=environment, stderr=output) as process,
    ):
        try:
            eventually(lambda: "Everything is ready" in log.read_text() or process.poll() is not None, 120)
            assert process.poll() is None, log.read_text()
            yield Collector(process, f"http://{grpc}", f"http://{http}")
        finally:
            process.terminate()
