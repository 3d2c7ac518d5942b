"""A server on loopback that records the webhooks that it receives."""

import json
import threading
from collections import deque
from contextlib import suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


class Received(NamedTuple):
    path: str
    headers: Message
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/T0k3n-in-the-path-81f2"
        self.received: list[Received] = []
        self.answers: deque[tuple[int, dict[str, str]]] = deque()  # and then 204
        self.answering = threading.Event()  # while it is clear, requests hang
        self.answering.set()

    def __enter__(self) -> "Receiver":
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.answering.set()
        self.shutdown()
        self.server_close()

    @property
    def texts(self) -> list[str]:
        return [each.json["text"] for each in self.received]


class _Handler(BaseHTTPRequestHandler):
    server: Receiver

    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.received.append(Received(self.path, self.headers, body))
        self.server.answering.wait()
        status, headers = self.server.answers.popleft() if self.server.answers else (204, {})
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
