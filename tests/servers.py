"""Real servers for tests, on ports that they open themselves."""

import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import grpc
import httpx
import pytest

from dprov_analyzer.otlp.encode import encode_protobuf
from dprov_analyzer.server import Server, ServerOptions
from dprov_analyzer.store.memory import InMemoryTraceStore
from tests.spans import agent, spans_of, tool

FREE_PORT = "127.0.0.1:0"
PROTOBUF = "application/x-protobuf"
TRACE_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


@contextmanager
def running(store=None, settings=None, **options):
    """A server in this process, by default on a store in memory."""
    with ExitStack() as stack:
        if store is None:
            store = stack.enter_context(closing(InMemoryTraceStore()))
        options = ServerOptions(**{"grpc": FREE_PORT, "http": FREE_PORT, **options})
        yield stack.enter_context(Server(store, options, settings))


@dataclass
class ServeProcess:
    process: subprocess.Popen
    http_url: str
    grpc_url: str

    @property
    def grpc_address(self):
        return self.grpc_url.partition("://")[2]


@contextmanager
def serve_process(db, *arguments, env=None, launcher=(), stderr=None, folder=None):
    """`dprov serve`. Arguments may name other ports, or workers. `launcher` goes before the command."""
    command = [*launcher, sys.executable, "-m", "dprov_analyzer", "serve", "--db", str(db)]
    command += ["--grpc", FREE_PORT, "--http", FREE_PORT, "--workers", "0", *map(str, arguments)]
    environment, folder = {**os.environ, **(env or {})}, folder or os.path.dirname(db)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=environment, cwd=folder
    ) as process:
        try:
            urls = _announced_urls(process)
            yield ServeProcess(process, urls.get("HTTP", ""), urls.get("gRPC", ""))
        finally:
            process.terminate()


def _announced_urls(process):
    urls = {}
    for line in process.stdout:
        urls.update(re.findall(r"OTLP/(\w+) +(\S+)", line))
        if line.startswith("Ready"):
            return urls
    raise AssertionError(f"dprov serve ended with {process.wait()}")


def export(*steps, **options):
    """The body of a request with one run: an agent, and these steps or else a search."""
    return encode_protobuf(spans_of(agent("a", *(steps or [tool("search")])), **options))


def request(server, method, path, **arguments):
    # The default context loads every public CA, which takes longer than most tests.
    with httpx.Client(verify=arguments.pop("verify", False), trust_env=False, timeout=60) as client:
        return client.request(method, server.http_url + path, **arguments)


def get(server, path, **arguments):
    return request(server, "GET", path, **arguments)


def post(server, body, content_type=PROTOBUF, *, path="/v1/traces", headers=None, **arguments):
    headers = {"content-type": content_type, **(headers or {})}
    return request(server, "POST", path, content=body, headers=headers, **arguments)


def call(server, body, method=TRACE_EXPORT, **arguments):
    """One gRPC call, bytes in and bytes out."""
    with grpc.insecure_channel(server.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel:
        return channel.unary_unary(method)(body, timeout=60, **arguments)


def eventually(condition, seconds=30):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return value


def certificate(folder):
    """A self-signed certificate for loopback, and its key."""
    if not shutil.which("openssl"):
        pytest.skip("there is no openssl to make a certificate with")
    cert, key = folder / "cert.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost"
    names = ["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
    subprocess.run([*command.split(), *names, "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key


@contextmanager
def mock_service(answer=lambda path: (200, {}, b"")):
    """An HTTP service that notes each request in `.requests`. `answer` gives status, headers and body."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            status, headers, body = answer(self.path)
            self.send_response(status)
            for header in {**headers, "content-length": len(body)}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as service:
        threading.Thread(target=service.serve_forever, args=[0.01]).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{service.server_port}", requests=requests)
        finally:
            service.shutdown()
