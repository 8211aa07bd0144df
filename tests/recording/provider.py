"""A mock of OpenAI's, Anthropic's and Google's APIs. No two of its replies are alike."""

import itertools
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}


def events(*items):
    named = (
        f"event: {each.get('type')}\n" * ("type" in each) + f"data: {json.dumps(each)}\n\n" for each in items
    )
    return list(named)


def chat(body, text, number):
    """Asks for each tool that the question names, one after the other, and then answers."""
    messages = body["messages"]
    question = next(each["content"] for each in messages if each["role"] == "user")
    tools = [each["function"]["name"] for each in body.get("tools", ())]
    wanted = [word for word in question.split() if word in tools]
    message, reason = {"role": "assistant", "content": text}, "stop"
    if rest := wanted[sum(each["role"] == "tool" for each in messages) :]:
        call = {"id": f"call_{number}", "type": "function", "function": {"name": rest[0], "arguments": "{}"}}
        message, reason = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": "mock", "object": "chat.completion"}
    if not body.get("stream"):
        return head | {"choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": USAGE}
    deltas = [({"role": "assistant", "content": text[:3]}, None), ({"content": text[3:]}, None), ({}, "stop")]
    chunks = [head | {"choices": [{"index": 0, "delta": d, "finish_reason": why}]} for d, why in deltas]
    chunks += [head | {"choices": [], "usage": USAGE}] * ("stream_options" in body)
    return [*events(*chunks), "data: [DONE]\n\n"]


def responses(body, text, number):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}
    whole = {"id": f"resp_{number}", "object": "response", "model": "mock", "output": [item]}
    if not body.get("stream"):
        return whole
    delta = {"type": "response.output_text.delta", "delta": text}
    return events(delta, {"type": "response.completed", "response": whole})


def messages(body, text, number):
    usage = {"input_tokens": 7, "output_tokens": 3}
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "mock", "usage": usage}
    if not body.get("stream"):
        return head | {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
    return events(
        {"type": "message_start", "message": head | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    )


def generated(_, text, __):
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}]}


ENDPOINTS = {
    "/chat/completions": chat,
    "/responses": responses,
    "/messages": messages,
    ":generateContent": generated,
    ":streamGenerateContent": lambda *given: events(generated(*given)),
    "/embeddings": lambda _, __, number: {"data": [{"index": 0, "embedding": [0.25, number]}]},
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append((self.path, self.headers, body))
        if server.script:
            status, reply, *headers = server.script.pop(0)
        else:
            number, path = next(server.numbers), self.path.partition("?")[0]
            answer = next(each for ending, each in ENDPOINTS.items() if path.endswith(ending))
            status, reply, headers = 200, answer(body, f"Grüße {'z' * number}", number), []
        self.send_response(status)
        is_whole = isinstance(reply, dict)
        for header in (("Content-Type", "application/json" if is_whole else "text/event-stream"), *headers):
            self.send_header(*header)
        self.end_headers()
        for piece in [json.dumps(reply)] if is_whole else reply:
            self.wfile.write(piece.encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving(handler=Handler, tls=None):
    """`.script` holds replies to give first: a status, a body and any headers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.requests, server.script, server.numbers = [], [], itertools.count(1)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        # All of them, so that nothing can fall back on a provider's own address.
        server.variables = {
            **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{server.url}/v1"),
            **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"), server.url),
            **dict.fromkeys(("GOOGLE_GEMINI_BASE_URL", "AZURE_OPENAI_ENDPOINT", "OLLAMA_HOST"), server.url),
        }
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
