"""An agent with no SDK, which starts at once. Each argument scripts one execution; the last one repeats.

An execution is a list of tool names and of these words:
  +silent    send nothing            +fail      exit with 7
  +plumbing  send no steps           +rootless  leave the root out
  +late      leave a process behind, which sends the last tool a second later
  +daemon    with +late: in a session of its own
  +endless   leave a process behind, which sends spans for as long as it can
"""

import json
import os
import sys
import time
from pathlib import Path
from urllib.request import Request, urlopen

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
    url = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces"
    urlopen(Request(url, request_of(spans).encode(), {"Content-Type": "application/json"})).close()


def main():
    with Path("executions").open("a") as log:
        words = sys.argv[min(log.tell() + 1, len(sys.argv) - 1)].split()
        log.write(".")
    print("the agent speaks", flush=True)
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
