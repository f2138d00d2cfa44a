"""A loopback server that speaks OpenAI's chat protocol, for testing `ChatOpenAI` with no network.

with OpenAIServer(429, "Hello", [("add", {"a": 1, "b": 2})]) as server:
    server.model().invoke("Hi")

Each request takes the next reply: a status code, a text, or a list of tool calls. A function of the
request's body that returns one of those stays in place, and answers every later request.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

USAGE = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}


class OpenAIServer(ThreadingHTTPServer):
    def __init__(self, *replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies = list(replies)
        self.requests = []
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"
        self.after_first_chunk = lambda: None
        """Replace it to hold a stream open."""
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self._thread.join()
        self.server_close()

    def model(self, **options):
        """Return a `ChatOpenAI` for this server, with no retries of its own and no proxy."""
        from langchain_openai import ChatOpenAI

        defaults = {
            "model": "loopback",
            "api_key": "none",
            "max_retries": 0,
            "stream_usage": True,
            "http_client": httpx.Client(trust_env=False, verify=False),
            "http_async_client": httpx.AsyncClient(trust_env=False, verify=False),
        }
        return ChatOpenAI(base_url=self.base_url, **defaults | options)

    def reply_to(self, body):
        with self._lock:
            self.requests.append(body)
            number = len(self.requests)
            if not self.replies:
                return number, 400
            reply = self.replies[0] if callable(self.replies[0]) else self.replies.pop(0)
        return number, reply(body) if callable(reply) else reply


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        known = self.path == "/v1/chat/completions"
        number, reply = self.server.reply_to(body) if known else (0, 404)
        if isinstance(reply, int):
            self._send(reply, {"error": {"message": f"Status {reply}", "type": "test"}})
            return
        message = _message(reply, number)
        finish = "stop" if isinstance(reply, str) else "tool_calls"
        head = {
            "id": f"chatcmpl-{self.server.server_port}-{number}",
            "created": 0,
            "model": body["model"],
        }
        if body.get("stream"):
            self._stream(head, message, finish, body.get("stream_options", {}))
        else:
            choice = {"index": 0, "message": message, "finish_reason": finish}
            self._send(
                200, head | {"object": "chat.completion", "choices": [choice], "usage": USAGE}
            )

    def _start(self, status, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def _send(self, status, payload):
        self._start(status, "application/json")
        self.wfile.write(json.dumps(payload).encode())

    def _stream(self, head, message, finish, options):
        def event(choices, **more):
            chunk = head | {"object": "chat.completion.chunk", "choices": choices, **more}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

        self._start(200, "text/event-stream")
        for position, delta in enumerate(_deltas(message)):
            event([{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": None}])
            if position == 0:
                self.server.after_first_chunk()
        event([{"index": 0, "delta": {}, "finish_reason": finish}])
        if options.get("include_usage"):
            event([], usage=USAGE)
        self.wfile.write(b"data: [DONE]\n\n")


def _message(reply, number):
    if isinstance(reply, str):
        return {"role": "assistant", "content": reply}
    calls = [
        {
            "id": f"call_{number}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for index, (name, arguments) in enumerate(reply)
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def _deltas(message):
    for word in re.findall(r"\s*\S+|\s+", message["content"] or ""):
        yield {"content": word}
    for index, call in enumerate(message.get("tool_calls", ())):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        yield {"tool_calls": [call | {"index": index, "function": {"name": name, "arguments": ""}}]}
        for start in range(0, len(arguments), 5):
            piece = {"arguments": arguments[start : start + 5]}
            yield {"tool_calls": [{"index": index, "function": piece}]}
