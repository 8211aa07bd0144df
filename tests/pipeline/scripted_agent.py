"""An agent with no SDK, which starts at once. Each argument scripts one execution; the last one repeats.

An execution is a list of tool names and of these words:
  +silent    send nothing            +fail      exit with 7
  +plumbing  send no steps           +rootless  leave the root out
  +late      leave a process behind, which sends the last tool a second later
  +daemon    with +late: in a session of its own
  +file=PATH send this file of OTLP JSON alone
  +endless   leave a process behind, which sends spans for as long as it can
"""

import json
import os
import socket
import sys
import time
from pathlib import Path

TRACE_ID = "ab" * 16


def span(number, name, attributes):
    return {
        "traceId": TRACE_ID,
        "spanId": f"{number + 1:016x}",
        "parentSpanId": f"{1:016x}" if number else "",
        "name": name,
        "startTimeUnixNano": 1000 + number * 10,
        "endTimeUnixNano": 1005 + number * 10 if number else 9000,
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }


def spans_of(tools):
    root = span(0, "support", {"dprov.step.role": "agent"})
    return [root, *(span(number, tool, {"dprov.step.role": "tool"}) for number, tool in enumerate(tools, 1))]


def request_of(spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})


def send(spans):
    post(request_of(spans).encode())


def post(body):
    """By hand, since importing urllib would double the time that this agent takes."""
    host, port = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"].removeprefix("http://").split(":")
    headers = f"Host: {host}:{port}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    with socket.socket() as connection:
        connection.connect((host, int(port)))
        connection.sendall(f"POST /v1/traces HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body)
        if not connection.recv(4096).startswith(b"HTTP/1.1 200"):
            raise OSError("the spans were refused")


def main():
    with Path("executions").open("a") as log:
        words = sys.argv[min(log.tell() + 1, len(sys.argv) - 1)].split()
        log.write(".")
    print("the agent speaks", flush=True)
    if words and words[0].startswith("+file="):
        return post(Path(words[0].removeprefix("+file=")).read_bytes())
    spans = spans_of([word for word in words if not word.startswith("+")])
    if "+late" in words:
        last = spans.pop()
        if os.fork() == 0:
            if "+daemon" in words:
                os.setsid()
            time.sleep(1)
            return send([last])
    if "+endless" in words and os.fork() == 0:
        for _ in range(1000):
            send(spans)
            time.sleep(0.02)
    if "+plumbing" in words:
        spans = [span(0, "GET /health", {})]
    if "+silent" not in words:
        send(spans["+rootless" in words :])
    return 7 if "+fail" in words else 0


if __name__ == "__main__":
    sys.exit(main())
