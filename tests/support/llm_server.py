"""An OpenAI-compatible server on the loopback address that returns scripted responses."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = object()


def completion(text, finish_reason="stop"):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return 200, json.dumps(
        {"id": "1", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]}
    )


def failure(status, message="No."):
    return status, json.dumps({"error": {"message": message}})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({"headers": str(self.headers), "path": self.path, **body})
        reply = self.server.script[min(len(self.server.requests), len(self.server.script)) - 1]
        if reply is HANG:
            self.server.closing.wait()
            return
        status, text = reply
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After", self.server.retry_after)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@contextmanager
def serve_replies(*script, retry_after="0"):
    """Yield a server with `.url` and `.requests`. It returns `script` in order, and repeats the last."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.requests, server.closing = script, [], threading.Event()
        server.retry_after = retry_after
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
