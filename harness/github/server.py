"""The stand-in's server. `gh` reaches it over a socket file, and `git` by a stand-in for ssh."""

import json
import re
import shlex
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from harness.github.routes import ROUTES, Call, Listing, Reply, graphql, refusal
from harness.github.state import HOST, ME, Hosted, Json
from harness.repos import Repo

TOKEN = "gho_" + "standin0" * 4 + "abcd"


def isolate_gh(home: Path, socket: Path | None = None) -> None:
    """Send gh's requests for any host to a socket file, by default a missing one."""
    (home / ".config/gh").mkdir(parents=True, exist_ok=True)
    settings = (
        f'version: "1"\ntelemetry: disabled\nhttp_unix_socket: {socket or home / "no-github"}\n'
    )
    (home / ".config/gh/config.yml").write_text(settings)
    with (home / ".gitconfig").open("a") as file:
        file.write('[protocol "https"]\nallow = never\n[core]\nsshCommand = false\n')


class FakeGitHub(ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128  # On a socket file, gh fails at once if the queue is full.

    def __init__(self, home: Path) -> None:
        self.home = home
        self.folder = Path(tempfile.mkdtemp(prefix="gh-"))  # A socket's path has to be short.
        super().__init__(str(self.folder / "socket"), _Handler)
        self.repositories: dict[str, Hosted] = {}
        self.requests: list[tuple[str, str]] = []  # method and path
        self.remaining = 5_000  # requests, until the rate limit
        self.reset_at = int(time.time()) + 1_800
        self.token = TOKEN
        # Called with each request's method and path. It may change things, or raise a `Reply`.
        self.before: Callable[[str, str], object] = lambda method, path: None
        self.after: Callable[[str, str], object] = lambda method, path: None
        self.lock = threading.RLock()

    def __enter__(self) -> "FakeGitHub":
        isolate_gh(self.home, self.folder / "socket")
        (self.folder / "ssh").write_text(f'cd {shlex.quote(str(self.folder))} && eval "$2"\n')
        with (self.home / ".gitconfig").open("a") as file:
            file.write(f"[core]\nsshCommand = sh {self.folder}/ssh\n[ssh]\nvariant = simple\n")
        account = {"user": ME, "oauth_token": TOKEN, "users": {ME: {"oauth_token": TOKEN}}}
        (self.home / ".config/gh/hosts.yml").write_text(json.dumps({HOST: account}))
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def writes(self) -> list[tuple[str, str]]:
        return [each for each in self.requests if each[0] != "GET" and each[1] != "/graphql"]

    def log_out(self) -> None:
        (self.home / ".config/gh/hosts.yml").unlink()

    def host(self, repo: Repo, name: str = "acme/shop", remote: str = "origin") -> Hosted:
        """Publish a repository, and make that its remote."""
        hosted = self._copy(repo, name)
        repo.git("remote", "add", remote, hosted.ssh_url)
        repo.git("fetch", "-q", remote)
        return hosted

    def fork(self, hosted: Hosted, owner: str) -> Hosted:
        return self._copy(hosted.bare, f"{owner}/{hosted.name.partition('/')[2]}")

    def answer(self, method: str, url: str, token: str, body: Json) -> Reply:
        parts = urlsplit(url)
        path, query = re.sub("^/api(/v3)?", "", parts.path), dict(parse_qsl(parts.query))
        self.requests.append((method, path))
        try:
            self.before(method, path)
            if token != self.token:
                raise refusal(401, "Bad credentials")
            found = self._route(method, path, query, body)
            self.after(method, path)
        except Reply as reply:
            return reply
        except LookupError:
            return refusal(404, "Not Found")
        if isinstance(found, Listing):
            return _page(found, parts.path, query)
        return found if isinstance(found, Reply) else Reply(200, found)

    def _route(self, method: str, path: str, query: dict[str, str], body: Json) -> Any:
        if path == "/rate_limit":
            return {"resources": {"graphql": {"reset": self.reset_at}}}
        if self.remaining == 0:
            message = "API rate limit exceeded for user ID 1."
            errors = {"errors": [{"type": "RATE_LIMITED", "message": message}]}
            return Reply(200, errors) if path == "/graphql" else refusal(403, message)
        self.remaining -= 1
        if path == "/user":
            return {"login": ME}
        if path == "/graphql":
            return graphql(self.repositories, body["query"], body["variables"])
        name, rest = re.findall("^/repos/([^/]+/[^/]+)(.*)", path)[0]
        call = Call(self.repositories[name.lower()], query, body, self.repositories)
        for wanted, pattern, answer in ROUTES:
            if wanted == method and (found := pattern.fullmatch(rest)):
                return answer(call, *found.groups())
        raise LookupError(path)

    def _copy(self, repo: Repo, name: str) -> Hosted:
        path = self.folder / f"{name}.git"
        repo.git("clone", "-q", "--bare", ".", str(path))
        with (path / "config").open("a") as file:
            file.write("[uploadpack]\nallowAnySHA1InWant = true\nallowFilter = true\n")
        self.repositories[name] = Hosted(name, Repo(path))
        return self.repositories[name]


def _page(listing: Listing, path: str, query: dict[str, str]) -> Reply:
    size, number = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
    items, headers = listing.items[(number - 1) * size : number * size], {}
    if number * size < len(listing.items):
        onward = urlencode(query | {"page": number + 1})
        headers["Link"] = f'<https://{HOST}{path}?{onward}>; rel="next"'
    body = {"total_count": len(listing.items), listing.key: items} if listing.key else items
    return Reply(200, body, headers)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: FakeGitHub

    def log_message(self, *_: object) -> None:
        pass

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        token = self.headers.get("authorization", "").rpartition(" ")[2]
        body = json.loads(self._body() or "{}")
        with self.server.lock:
            reply = self.server.answer(self.command, self.path, token, body)
            is_text = isinstance(reply.body, str)
            content = (reply.body if is_text else json.dumps(reply.body)).encode()
        headers = {
            "Content-Type": "text/plain" if is_text else "application/json; charset=utf-8",
            "Content-Length": len(content),
            "X-RateLimit-Remaining": self.server.remaining,
            "X-RateLimit-Reset": self.server.reset_at,
        }
        self.send_response(reply.status)
        for name, value in (headers | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_GET

    def _body(self) -> bytes:
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body
