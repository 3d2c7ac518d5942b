"""An MCP server over HTTP that restarts, or drops a connection, between two calls."""

import json
import runpy
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from harness.script import Say, call

answer = runpy.run_path(str(Path(__file__).with_name("toy_server.py")))["answer"]
ECHO = Say(call("mcp_call", name="shop/echo", arguments={"text": "hello"}))


class Forgetful(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, body = (200, answer(request)) if "id" in request else (202, None)
        if self.headers.get("Mcp-Session-Id", self.server.session) != self.server.session:
            status, body = 404, None
        elif request["method"] == "tools/call":
            self.server.calls += 1
            if self.server.calls == self.server.drops:
                return
        content = json.dumps(body).encode() if body else b""
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Mcp-Session-Id", self.server.session)
        self.end_headers()
        self.wfile.write(content)


@pytest.fixture
def server(user_settings):
    with ThreadingHTTPServer(("127.0.0.1", 0), Forgetful) as server:
        server.session, server.calls, server.drops = "first", 0, None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        user_settings(f"mcp: {{shop: {{url: 'http://127.0.0.1:{server.server_port}/mcp'}}}}")
        yield server
        server.shutdown()


@pytest.mark.slow
async def test_a_session_that_the_server_forgot_is_begun_again(server, model, open_chat):
    model.script(ECHO, "Done", ECHO, "Done")
    driver = open_chat(yolo=True)
    await driver.say("Go")
    server.session = "second"
    await driver.say("Again")
    assert [result.text for result in driver.results] == ["hello", "hello"] and server.calls == 2


async def test_a_call_whose_answer_was_lost_is_not_sent_again(server, model, open_chat):
    server.drops = 1
    model.script(ECHO, ECHO, "Done")
    driver = open_chat(yolo=True)
    await driver.say("Go")
    lost, fine = driver.results
    assert lost.failed and "may have had effects" in lost.text
    assert fine.text == "hello" and server.calls == 2
