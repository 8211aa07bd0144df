"""A stand-in for a model, which serves OpenAI's Chat Completions API on loopback.

It knows only what a request holds: the system prompt, the tools on offer, the customer's message and the
tools' results. Its wording always varies, and so do its steps when the customer complains or asks for advice.
The model `mock-tiny` refunds no more than 150.
With $MOCK_SEED it varies in the same way each time, counting conversations in the folder .mock.
`python mock_model.py PORT` serves it by itself, for an agent that is started with $SEPARATE_MOCK.
"""

import json
import os
import random
import re
import sys
import threading
import uuid
import zlib
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

VAGUE = re.compile(r"broken|damaged|late|wrong|never|how|can i", re.IGNORECASE)
OPENINGS = ("", "Thanks for writing. ", "Happy to help. ", "Thank you for your patience. ")


def conversation(prompt, tools, message, dice, is_tiny):
    """Yields each tool call, is sent its result, and returns the reply."""

    def is_told(*words):
        return any(all(word in line for word in words) for line in prompt.lower().splitlines())

    is_vague, named = VAGUE.search(message), re.search(r"A-\d+", message)
    if not named or (is_vague and dice.random() < 0.5):
        for query in dice.sample(["returns", "shop policy", "delivery times"], dice.choice([1, 1, 2])):
            found = yield "search_help", {"query": query}
        if not named:
            return found["page"]
    order_id = named[0]
    order = yield "get_order", {"order_id": order_id}
    if "error" in order:
        return f"I cannot find order {order_id}."
    customer = {"customer_id": order["customer_id"]}
    if is_vague and dice.random() < 0.3:
        yield "list_tickets", customer

    if re.search("refund|money back", message, re.IGNORECASE):
        reason = dice.choice(["the customer asked for it", "requested by the customer", "a return"])
        amount = min(order["total"], 150) if is_tiny else order["total"]
        tool, arguments = "issue_refund", {"amount": amount, "reason": reason}
        done = f"I have refunded {amount:,.2f} {order['currency']} for order {order_id}."
    elif "cancel" in message.lower():
        tool, arguments, done = "cancel_order", {}, f"Order {order_id} is cancelled."
    elif address := re.search(r" to (\d+ [\w ]+)", message):
        tool, arguments = "update_address", {"address": address[1]}
        done = f"Order {order_id} now goes to {address[1]}."
    else:
        return f"Order {order_id} is on its way as parcel {order['parcel']}."

    if tool not in tools:
        return "I am afraid that I cannot do that."
    if is_told("identity") and not is_told(order["tier"], "no checks"):
        yield "verify_identity", customer
    result = yield tool, {"order_id": order_id, **arguments}
    if "error" in result:
        return f"Something went wrong with order {order_id}. Please try again later."
    if is_told("email", tool.partition("_")[0]):
        yield "send_email", {**customer, "body": dice.choice(OPENINGS) + done}
    return done


def next_message(request):
    """Replay the conversation with the same random choices, whose seed is in the first call's id."""
    messages = request["messages"]
    prompt = "\n".join(
        message["content"] for message in messages if message["role"] in ("system", "developer")
    )
    question = next(message["content"] for message in messages if message["role"] == "user")
    results = [message for message in messages if message["role"] == "tool"]
    seed = results[0]["tool_call_id"].split("_")[1] if results else new_seed(question)
    dice = random.Random(seed + request["model"])
    tools = {tool["function"]["name"] for tool in request.get("tools", ())}
    steps = conversation(prompt, tools, question, dice, request["model"] == "mock-tiny")
    try:
        name, arguments = next(steps)
        for result in results:
            name, arguments = steps.send(json.loads(result["content"]))
    except StopIteration as end:
        dictated = re.search(r'Always reply "(.*)"', prompt)
        # Like many a real model, it begins with a line break.
        text = "\n" + (dictated[1] if dictated else dice.choice(OPENINGS) + end.value)
        for stop in request.get("stop") or ():
            text = text.partition(stop)[0]
        return {"role": "assistant", "content": text.strip()}
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{seed}_{len(results)}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def new_seed(question):
    if not (seed := os.environ.get("MOCK_SEED")):
        return uuid.uuid4().hex[:8]
    # A test case that is run again is a new process, and must not get the same dice.
    name = f"{zlib.crc32(f'{seed} {question}'.encode()):08x}"
    Path(".mock").mkdir(exist_ok=True)
    with Path(".mock", name).open("a") as tally:
        tally.write(".")
        return f"{name}{tally.tell()}"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(body)
        message = next_message(request)
        read, written = len(body) // 4, len(json.dumps(message)) // 4
        reason = "tool_calls" if "tool_calls" in message else "stop"
        reply = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@cache
def url():
    """Starts the server, which ends with this process."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
