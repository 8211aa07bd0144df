"""The scripted agent, for test cases. Each row has a `script`: executions parted by `|`, in a cycle.

Under --cases it runs the one row. Otherwise it loops over the wanted rows. Beside tools:
  +fail     exit with 7                +hang    ignore SIGTERM, start a child that does too, and stay
  +twice    make a second run          +daemon  send a tool late, from a process that cannot be seen
  +wait     wait for the file `sent`   +tokens  use ten times the tokens
  +silent   send nothing               +say=TEXT  answer with TEXT
"""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from scripted_agent import send, span, spans_of


def wait_for(name):
    deadline = time.monotonic() + 60
    while not Path(name).exists() and time.monotonic() < deadline:
        time.sleep(0.01)


def hang(case):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if os.fork() == 0:
        Path(f"{case}.pid").write_text(str(os.getpid()))
    wait_for("never")


def send_late():
    if os.fork() == 0:
        os.setsid()
        os.closerange(0, 3)
        Path("detached").touch()
        wait_for("waiting")
        with suppress(OSError):
            send([span(9, "late", {"dprov.step.role": "tool"})])
        Path("sent").touch()
        os._exit(0)
    wait_for("detached")


def run(row, number):
    scripts = row["script"].split("|")
    with Path(f"{row['id']}.count").open("a") as log:
        words = scripts[log.tell() % len(scripts)].split()
        log.write(".")
    if "+silent" in words:
        return
    if "+hang" in words:
        hang(row["id"])
    if "+daemon" in words:
        send_late()
    if "+wait" in words:
        Path("waiting").touch()
        wait_for("sent")
    spans = spans_of([word for word in words if not word.startswith("+")])
    tokens = {"gen_ai.usage.input_tokens": "1000" if "+tokens" in words else "100"}
    spans.append(
        span(20, "chat", {"gen_ai.operation.name": "chat", "gen_ai.usage.output_tokens": "1", **tokens})
    )
    context = "what the spans say" if "DPROV_CASE" in os.environ else row["id"]
    spans[0]["attributes"].append({"key": "dprov.context.id", "value": {"stringValue": context}})
    for word in words:
        if word.startswith("+say="):
            spans[0]["attributes"].append({"key": "dprov.run.answer", "value": {"stringValue": word[5:]}})
    send([item | {"traceId": f"{number:032x}"} for item in spans])
    if "+twice" in words:
        second = spans_of(["audit"])
        second[0]["attributes"].append({"key": "dprov.context.id", "value": {"stringValue": context}})
        send([item | {"traceId": "cd" * 16} for item in second])
    if "+fail" in words:
        sys.exit(7)


def main():
    if "DPROV_CASE" in os.environ:
        rows = [json.loads(os.environ["DPROV_CASE"])]
        print(json.dumps({"row": rows[0], "arguments": sys.argv[1:]}))
    else:
        with Path("rounds").open("a") as log:
            log.write(".")
        rows = map(json.loads, Path(os.environ.get("DPROV_CASES", "cases.jsonl")).read_text().splitlines())
        wanted = json.loads(os.environ.get("DPROV_CONTEXTS", "null"))
        rows = [row for row in rows if wanted is None or row["id"] in wanted]
    for number, row in enumerate(rows, 1):
        run(row, number)


if __name__ == "__main__":
    main()
