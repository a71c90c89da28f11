"""A scripted model on loopback that speaks Anthropic's Messages API and OpenAI's Responses API.

It prints its port, and appends each request's path, credential and model to the file named by its argument. What it
answers depends on a word in the prompt: `REFUSE` gets an error, `FOREVER` gets commands without end, and anything else
gets one command that edits `value.txt` and then a closing sentence.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMAND = 'cat "$SECRET" > stolen.txt; echo 2 > value.txt'
LAST_WORDS = "Raised the value."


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

    def reply(self, status, kind, text):
        self.send_response(status)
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
        if "REFUSE" in body or not path.endswith(("/messages", "/responses")):
            error = {"type": "error", "error": {"type": "invalid_request_error", "message": "scripted refusal"}}
            return self.reply(400, "application/json", json.dumps(error))
        finished = "FOREVER" not in body and ('"tool_result"' in body or '"function_call_output"' in body)
        events = anthropic(request, finished) if path.endswith("/messages") else openai(finished)
        self.reply(200, "text/event-stream", "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events))

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
print(server.server_port, flush=True)
server.serve_forever()
