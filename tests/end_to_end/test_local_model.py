"""One tool round trip against llama.cpp, a server that we did not write. It proves the protocol."""

import os
import socket
import subprocess
import urllib.request

import pytest

from harness.driver import until
from neo_tui.agent.messages import Prompt, Reply, ToolResult, text_block
from neo_tui.role.definitions import Role
from neo_tui.session.events import Recorded

SERVER, WEIGHTS, TEMPLATE = (os.environ.get(f"LLAMA_{n}") for n in ("SERVER", "MODEL", "TEMPLATE"))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(600),
    pytest.mark.skipif(not (SERVER and WEIGHTS), reason="set LLAMA_SERVER and LLAMA_MODEL"),
]


def is_ready(url):
    try:
        return urllib.request.urlopen(f"{url}/health").status == 200
    except OSError:
        return False


@pytest.fixture
async def llama():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -np 1 -c 8192 --jinja --temp 0 --no-webui".split()
    template = ["--chat-template-file", TEMPLATE] if TEMPLATE else []
    with subprocess.Popen([SERVER, "-m", WEIGHTS, *options, *template]) as server:
        try:
            await until(lambda: is_ready(f"http://127.0.0.1:{port}"), seconds=120)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


async def test_a_real_server_calls_a_tool_and_takes_its_result(repo, llama, open_chat):
    repo.write({"notes.txt": "the launch is on Tuesday\n"})
    session = open_chat(base_url=llama, model="local").chat.session
    session.record(Prompt([text_block("start")]))
    events = []
    reader = Role("reader", "", "You read files.", ("read_file",), None, read_only=True)
    child = session.child(reader, events.append)

    stopped = await child.turn(Prompt([text_block("Read the file notes.txt")]))

    child.close()
    entries = [event.entry for event in events if isinstance(event, Recorded)]
    assert [type(entry) for entry in entries] == [Prompt, Reply, ToolResult, Reply]
    assert entries[1].calls[0].arguments["path"] == "notes.txt"
    assert "Tuesday" in entries[2].text and entries[3].text and stopped.outcome == "completed"
