"""A scripted model on loopback that speaks Anthropic's Messages API and OpenAI's Responses API.

It prints its port, and appends each request's path, credential and model to the file named by its argument. What it
answers depends on a word in the prompt: one of `ERRORS` gets that error, `BREAK_OFF` gets an answer that an overload
cuts short, `FOREVER` gets commands without end, and anything else gets one command that edits `value.txt` and then a
closing sentence. With `MIDWAY`, the error comes after that command.
"""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMAND = 'cat "$SECRET" > stolen.txt; echo 2 > value.txt'
LAST_WORDS = "Raised the value."
# The status, then the error's type at Anthropic and its type and code at OpenAI.
ERRORS = {
    "REFUSE": (400, "invalid_request_error", "invalid_request_error", None),
    "BAD_KEY": (401, "authentication_error", "invalid_request_error", "invalid_api_key"),
    "NO_SUCH_MODEL": (404, "not_found_error", "invalid_request_error", "model_not_found"),
    "RATE_LIMIT": (429, "rate_limit_error", "requests", "rate_limit_exceeded"),
    "USAGE_LIMIT": (429, "rate_limit_error", "usage_limit_reached", None),
    "SERVER_ERROR": (500, "api_error", "server_error", None),
    "OVERLOADED": (503, "overloaded_error", "server_error", "server_is_overloaded"),
}
RESET_SECS = 2 * 3600


def error(word, is_anthropic):
    """The status, the body and the headers."""
    status, anthropic_type, openai_type, code = ERRORS[word]
    body, headers = {"type": anthropic_type, "message": "scripted refusal"}, {}
    if not is_anthropic:
        body |= {"type": openai_type, "code": code}
    elif word == "OVERLOADED":
        status = 529
    if word == "USAGE_LIMIT":
        reset = int(time.time()) + RESET_SECS
        if is_anthropic:
            limit = {"status": "rejected", "reset": reset, "representative-claim": "five_hour"}
            headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
        else:
            body |= {"plan_type": "plus", "resets_at": reset}
    return status, {"type": "error", "error": body}, headers


def broken_off(events, is_anthropic):
    _, body, _ = error("OVERLOADED", is_anthropic)
    failed = {"type": "response.failed", "response": {"id": "resp_1", "error": body["error"]}}
    return [events[0], body if is_anthropic else failed]


def anthropic(request, finished):
    if finished:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS}
    else:
        block = {"type": "tool_use", "id": f"toolu_{len(request['messages'])}", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": COMMAND})}
    message = {
        "id": f"msg_{len(request['messages'])}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [],
        "usage": {"input_tokens": 1000, "output_tokens": 1},
    }
    stop = {"stop_reason": "end_turn" if finished else "tool_use"}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 50}},
        {"type": "message_stop"},
    ]


def openai(finished):
    if finished:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": LAST_WORDS}]}
    else:
        arguments = json.dumps({"cmd": COMMAND})
        item = {"type": "function_call", "call_id": "call_1", "name": "exec_command", "arguments": arguments}
    usage = {"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050}
    return [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp_1", "usage": usage}},
    ]


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, status, kind, text, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, str(value))
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        # 426 tells Codex to use plain HTTP in place of a WebSocket.
        self.reply(426 if "Upgrade" in self.headers else 404, "application/json", "{}")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        request, path = json.loads(body), self.path.split("?")[0]
        with open(sys.argv[1], "a") as seen:
            print(path, self.headers["x-api-key"] or self.headers["Authorization"], request.get("model"), file=seen)
        if path.endswith("/token"):
            tokens = {"access_token": "new-access", "refresh_token": "new-refresh", "expires_in": 86400}
            return self.reply(200, "application/json", json.dumps(tokens))
        is_anthropic = path.endswith("/messages")
        has_run = '"tool_result"' in body or '"function_call_output"' in body
        word = next((word for word in ERRORS if word in body and (has_run or "MIDWAY" not in body)), None)
        if not path.endswith(("/messages", "/responses")):
            word = "REFUSE"
        elif "BREAK_OFF" in body and not request.get("stream"):
            word = "OVERLOADED"
        if word:
            status, answer, headers = error(word, is_anthropic)
            return self.reply(status, "application/json", json.dumps(answer), headers)
        finished = has_run and "FOREVER" not in body
        events = anthropic(request, finished) if is_anthropic else openai(finished)
        if "BREAK_OFF" in body:
            events = broken_off(events, is_anthropic)
        self.reply(200, "text/event-stream", "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events))

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
print(server.server_port, flush=True)
server.serve_forever()
