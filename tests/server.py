"""A chat-completions server on loopback, whose faults a test scripts."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(text, finish="stop", tokens=(10, 5), usage=None, **message):
    choice = {
        "index": 0,
        "finish_reason": finish,
        "message": {"role": "assistant", "content": text, **message},
    }
    counts = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], **(usage or {})}
    return 200, {"choices": [choice], "usage": counts}, {}


def error(status, message="no", code=None, **headers):
    return status, {"error": {"message": message, "code": code, "type": code}}, headers


def prompt_of(body):
    return body["messages"][0]["content"]


def plausible(body):
    """Links every other candidate; else names one of the listed classes."""
    prompt = prompt_of(body)
    if labels := re.findall(r"^C(\d+):", prompt, re.M):
        return completion("\n".join(f"C{n}: {'yes' if int(n) % 2 else 'no'}" for n in labels))
    classes = re.findall(r'^- ([^"].*)', prompt, re.M) or ["summary"]
    return completion(f"{classes[len(prompt) % len(classes)]}. It is about cat and plum.")


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.respond, self.latency = plausible, 0
        self.requests, self.answered, self.keys = [], [], set()
        self.lock = threading.Lock()
        self.models = []  # what it lists

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.requests.append(body)
            self.server.keys.add(self.headers["Authorization"])
            status, reply, headers = self.server.respond(body)
            if status == 200:
                self.server.answered.append(prompt_of(body))
        time.sleep(self.server.latency)
        self.reply(status, reply, headers)

    def do_GET(self):
        self.reply(200, {"data": self.server.models}, {})

    def reply(self, status, reply, headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass
