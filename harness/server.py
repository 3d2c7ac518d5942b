"""A Messages server on loopback: strict about requests, and scripted in what it says."""

import json
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.rules import broken_rules, has_stale_thinking, unmarked
from harness.script import Json, Refuse, Say

Response = Say | Refuse
Line = Response | str | Callable[[Json], Response]

_STALE = Refuse(400, "invalid_request_error", "Invalid `signature` in `thinking` block")


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self, otherwise: Callable[[Json], Response] | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.otherwise = otherwise  # what answers once the script has run out
        self.requests: list[Json] = []  # without the marks that move, or what `described` holds
        self.described: list[str] = []  # the <workspace> blocks of the latest request
        self.marked: Json = {}  # the latest request, as it came
        self.headers: list[dict[str, str]] = []
        self.times: list[tuple[float, float]] = []  # when each request came, and its reply ended
        self.problems: list[str] = []
        self.stale = 0  # requests refused for their thinking, which a client may recover from
        self.stalled, self.release = threading.Event(), threading.Event()
        self._script: deque[Line] = deque()

    def __enter__(self) -> "ScriptedModel":
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.release.set()
        self.shutdown()
        self.server_close()

    def script(self, *lines: Line) -> None:
        self._script = deque(lines)

    @property
    def sent(self) -> list[str]:
        """The text of each block of the latest message."""
        content = self.requests[-1]["messages"][-1]["content"]
        return [str(block.get("text") or block.get("content")) for block in content]

    def answer(self, request: Json) -> Response:
        if problems := list(broken_rules(request)):
            self.problems += problems
            return Refuse(400, "invalid_request_error", "; ".join(problems))
        if has_stale_thinking(request):
            self.stale += 1
            return _STALE
        request, self.described = _split_off_workspace(request)
        self.requests.append(request)
        line = self._script.popleft() if self._script else self.otherwise
        if line is None:
            self.problems.append("a request came after the end of the script")
            return Refuse(400, "invalid_request_error", "The script has ended")
        if isinstance(line, str):
            return Say(line)
        return line(request) if callable(line) else line


def _split_off_workspace(request: Json) -> tuple[Json, list[str]]:
    """Take out neo's descriptions of the workspace, whose place depends on the speed of git."""

    def describes(block: Json) -> bool:
        return bool(block.get("text", "").startswith("<workspace"))

    found = [it["text"] for each in request["messages"] for it in each["content"] if describes(it)]
    messages = [
        each | {"content": [block for block in each["content"] if not describes(block)]}
        for each in request["messages"]
    ]
    return request | {"messages": messages}, found


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ScriptedModel

    def log_message(self, *_: object) -> None:
        pass

    def handle(self) -> None:
        with suppress(ConnectionError):  # A client may hang up at any point.
            super().handle()

    def do_POST(self) -> None:
        length = int(self.headers["content-length"])
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionResetError
        came = time.monotonic()
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        self.server.marked = json.loads(body.decode())
        # The system prompt's mark never moves, and the sample databases' signatures cover it.
        request = {
            name: value if name == "system" else unmarked(value)
            for name, value in self.server.marked.items()
            if name != "cache_control"
        }
        response = self.server.answer(request)
        if isinstance(response, Refuse):
            self._refuse(response)
        else:
            self._stream(response, request)
        self.server.times.append((came, time.monotonic()))

    def _refuse(self, refusal: Refuse) -> None:
        body = json.dumps(refusal.body()).encode()
        self.send_response(refusal.status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        if refusal.retry_after is not None:
            self.send_header("retry-after", str(refusal.retry_after))
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, say: Say, request: Json) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        deltas, fault, began = 0, say.fault, time.monotonic()
        for event in say.events(request):
            if fault and deltas == say.after:
                if fault == "drop":
                    raise ConnectionResetError
                if fault == "error":
                    self._send(Refuse(529, "overloaded_error").body())
                if fault != "stall":
                    break
                self.server.stalled.set()
                self.server.release.wait()
                fault = None
            if event["type"] == "content_block_delta":
                deltas += 1
                if say.pace:
                    time.sleep(max(0, began + deltas * say.pace - time.monotonic()))
            self._send(event)
        self.wfile.write(b"0\r\n\r\n")

    def _send(self, event: Json) -> None:
        frame = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
        self.wfile.write(f"{len(frame):x}\r\n".encode() + frame + b"\r\n")
