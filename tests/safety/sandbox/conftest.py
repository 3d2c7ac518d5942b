import os
import socket
import sys
import threading
from contextlib import closing, suppress
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

from harness.runs import Runs
from harness.script import Say, call
from neo_tui.safety.sandbox import probe
from neo_tui.safety.sandbox.bubblewrap import Bubblewrap
from neo_tui.safety.sandbox.landlock import Landlock


@cache
def fault_of(backend):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(probe, "BACKENDS", (backend,))
        return probe.probe().problem


@pytest.fixture
def use_backend(monkeypatch):
    def use(backend):
        if fault := fault_of(backend):
            required = backend is Bubblewrap and os.getenv("CI") == "true"
            (pytest.fail if required else pytest.skip)(fault)
        monkeypatch.setattr(probe, "BACKENDS", (backend,))

    return use


@pytest.fixture
def bubblewrap(use_backend):
    use_backend(Bubblewrap)


@pytest.fixture
def landlock(use_backend):
    use_backend(Landlock)


@pytest.fixture(params=[Bubblewrap, Landlock], ids=lambda backend: backend.name)
def either(request, use_backend, chat):
    use_backend(request.param)
    chat.chat.runtime.approvals.gate.allow(["sandbox:landlock"])


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request, tmp_path, monkeypatch):
    """The back end of the workers that the test starts."""
    request.getfixturevalue(request.param)
    (folder := tmp_path / "startup").mkdir()
    (folder / "sitecustomize.py").write_text(
        "from neo_tui.safety.sandbox import probe\n"
        f"probe.BACKENDS = (probe.{request.param.capitalize()},)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(folder))


@pytest.fixture
def runs(neo, model):
    with closing(Runs(neo)) as runs:
        yield runs


@pytest.fixture(autouse=True)
def test_names(monkeypatch):
    """Names under .test lead to this machine, and no other name leads anywhere."""
    lookup = socket.getaddrinfo

    def only_here(host, *rest, **more):
        if host.endswith(".test"):
            host = "127.0.0.1"
        if host not in ("localhost", "127.0.0.1", "::1"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return lookup(host, *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", only_here)
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("PIP_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHON", sys.executable)


@pytest.fixture
def chat(open_chat):
    return open_chat()


@pytest.fixture
def act(model):
    """Have the model make one call in a chat, and give its result."""

    async def act(chat, tool, typed="Go", **arguments):
        model.script(Say(call(tool, **arguments)), "Done")
        await chat.say(typed)
        return chat.results[-1]

    return act


@pytest.fixture
def bash(act, chat):
    """`answer` is for the question that the command brings up."""

    def bash(command, answer=None, **arguments):
        chat.answers += [] if answer is None else [answer]
        return act(chat, "bash", command=command, **arguments)

    return bash


@pytest.fixture
def site(tmp_path):
    """A web server on the user's own machine, which serves `site.folder`."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            server.requests.append((self.requestline, self.headers))

    (folder := tmp_path / "site").mkdir()
    (folder / "index.html").write_text("welcome")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.folder, server.port, server.requests = folder, server.server_address[1], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def get():
    """A command that prints what a URL gives."""
    program = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"
    return lambda url: f'"$PYTHON" -c "{program}" {url}'


@pytest.fixture
def free_port():
    """Below the ports that the system hands out, one of which another test could get meanwhile."""
    for port in count(21_000 + os.getpid() % 1_000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
