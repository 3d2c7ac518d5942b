"""An MCP server over HTTP, with a token in a header or with OAuth."""

import json
import runpy
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from harness.script import Say, call

TOKEN = "t5Gk9wQ2zX7bN4mC"
answer = runpy.run_path(str(Path(__file__).with_name("toy_server.py")))["answer"]


class Vendor(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=None, **headers):
        content = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        origin, url = f"http://{self.headers['Host']}", urlsplit(self.path)
        if "oauth-protected-resource" in url.path:
            self.reply(200, {"resource": f"{origin}/mcp", "authorization_servers": [origin]})
        elif "oauth-authorization-server" in url.path:
            steps = ("authorization", "token", "registration")
            about = {f"{step}_endpoint": f"{origin}/{step}" for step in steps}
            about |= {"response_types_supported": ["code"], "issuer": origin}
            self.reply(200, about | {"code_challenge_methods_supported": ["S256"]})
        elif url.path == "/authorization":
            query = dict(parse_qsl(url.query))
            back = urlencode({"code": "granted", "state": query["state"]})
            self.reply(302, Location=f"{query['redirect_uri']}?{back}")
        else:
            self.reply(405)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/registration":
            self.reply(201, json.loads(body) | {"client_id": "neo"})
        elif self.path == "/token":
            self.reply(200, {"access_token": TOKEN, "token_type": "Bearer"})
        elif self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.reply(401, **{"WWW-Authenticate": "Bearer"})
        elif "id" in (request := json.loads(body)):
            self.reply(200, answer(request))
        else:
            self.reply(202)


@pytest.fixture
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Vendor) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


def test_a_header_takes_its_token_from_the_environment(url, neo, monkeypatch):
    neo("mcp", "add", "shop", "--url", url, "--header", "Authorization: Bearer ${SHOP}")
    monkeypatch.setenv("SHOP", "wrong")
    refused = neo("mcp", "list", "--check")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    monkeypatch.setenv("SHOP", TOKEN)
    assert "200 tools" in neo("mcp", "list", "--check").stdout


def test_only_the_login_command_opens_a_browser(url, neo, model, home, monkeypatch):
    browser = home / "browser.py"
    browser.write_text(
        "import sys, urllib.request\nopen(sys.argv[0] + '.opened', 'w')\n"
        "urllib.request.urlopen(sys.argv[1])"
    )
    monkeypatch.setenv("BROWSER", f"{sys.executable} {browser} %s")
    neo("mcp", "add", "shop", "--url", url)
    echo = Say(call("mcp_call", name="shop/echo", arguments={"text": "hello"}))
    model.script(echo, "Done", echo, "Done")
    neo("-p", "Go", "--allow", "mcp:shop")
    assert "`neo mcp login shop`" in model.sent[0]
    assert not (home / "browser.py.opened").exists()

    assert neo("mcp", "login", "shop").stdout == "Logged in to shop.\n"
    neo("-p", "Go", "--allow", "mcp:shop")
    assert model.sent == ["hello"]
    files = [path for path in (home / "neo").rglob("*") if path.is_file()]
    (holder,) = (path for path in files if TOKEN.encode() in path.read_bytes())
    assert holder.stat().st_mode & 0o777 == 0o600

    neo("mcp", "logout", "shop")
    assert "neo mcp login shop" in neo("mcp", "list", "--check").stderr
