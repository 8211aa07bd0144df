"""A small agent that is quick to start. The file `change` says what a commit did to it."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import Request, urlopen

from dprov_otel import cases, traced, traced_run

# Read at import, as a client would.
URL = os.environ["OPENAI_BASE_URL"]
CHANGE = Path("change").read_text().split() if Path("change").exists() else []
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("get_order", "refund", "search")]


@traced("model", role="llm")
def model(messages):
    url = os.environ["MOCK_URL"] if "bypass" in CHANGE else URL
    body = json.dumps({"model": "mock", "messages": messages, "tools": TOOLS}).encode()
    with urlopen(Request(f"{url}/chat/completions", body)) as response:
        return json.load(response)["choices"][0]["message"]


def model_or_fallback(messages):
    try:
        return model(messages)
    except OSError:
        if "cope" not in CHANGE:
            raise
        return {}


def result_of(name):
    if f"break-{name}" in CHANGE:
        raise RuntimeError("it is down")
    return "other" if f"alter-{name}" in CHANGE else "done"


def ask(question):
    prompt = "Be brief." if "reword" in CHANGE else "Be kind."
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": question}]
    if "no-login" not in CHANGE:
        traced("login")(lambda: None)()
    while calls := (reply := model_or_fallback(messages)).get("tool_calls"):
        name = calls[0]["function"]["name"]
        try:
            result = traced(name)(lambda name=name: result_of(name))()
        except RuntimeError as error:
            result = str(error)
        messages += [reply, {"role": "tool", "tool_call_id": calls[0]["id"], "content": result}]
    if "no-log" not in CHANGE:
        traced("log")(lambda: None)()


def ask_alone(name, question):
    with traced_run(context_id=name, input=question):
        ask(question)


if __name__ == "__main__":
    if sys.argv[1:] == ["together"]:
        rows = list(map(json.loads, Path("cases.jsonl").read_text().splitlines()))
        with ThreadPoolExecutor() as pool:
            list(pool.map(ask_alone, [row["id"] for row in rows], [row["input"] for row in rows]))
    else:
        for row in cases("cases.jsonl"):
            ask(row["input"])
