"""What a command makes for itself works under every Linux back end, and the user's stays shut."""

import os
import shlex
import socket

import pytest

from harness.driver import until
from neo_tui.safety.sandbox.landlock import BasicLandlock


def python(program):
    return f'"$PYTHON" -c {shlex.quote(f"import os, socket; {program}")}'


@pytest.fixture
async def allowed(chat):
    chat.chat.runtime.approvals.gate.allow(["sandbox:landlock"])


@pytest.mark.parametrize(
    ("bound", "asked"),
    [("127.0.0.1", "localhost"), ("0.0.0.0", "0.0.0.0"), ("127.0.0.1", "::ffff:127.0.0.1")],
)
async def test_a_command_reaches_its_own_server(landlock, allowed, bash, bound, asked):
    program = (
        f"server = socket.create_server(({bound!r}, 0));"
        f"socket.create_connection(({asked!r}, server.getsockname()[1])).send(b'hello');"
        "print(server.accept()[0].recv(5).decode())"
    )
    assert (await bash(python(program))).text == "hello"


async def test_a_jobs_server_answers_its_own_chat_alone(
    landlock, allowed, bash, act, open_chat, repo, get, free_port
):
    await bash(f'"$PYTHON" -um http.server -b 127.0.0.1 {free_port} > log', background=True)
    await until(lambda: (repo.path / "log").exists() and "Serving" in repo.read("log"))
    command = get(f"http://127.0.0.1:{free_port}/README.md")
    assert (await bash(command)).text == "# Shop"
    assert "Connection refused" in (await act(open_chat(), "bash", "/plan", command=command)).text


async def test_a_port_that_the_user_takes_over_is_shut(landlock, allowed, bash, free_port):
    address = ("127.0.0.1", free_port)
    assert not (await bash(python(f"socket.create_server({address})"))).failed
    with socket.create_server(address):
        result = await bash(python(f"socket.create_connection({address})"))
    assert "ConnectionRefusedError" in result.text


async def test_a_server_on_every_address_listens_on_the_loopback_alone(landlock, allowed, bash):
    device = "getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16)"
    result = await bash(python(f"print(socket.create_server(('', 0)).{device})"))
    assert result.text == r"b'lo\x00'"


async def test_fast_open_is_no_way_to_the_users_port(landlock, allowed, bash, site):
    send = f"socket.socket().sendto(b'GET /', socket.MSG_FASTOPEN, ('127.0.0.1', {site.port}))"
    assert "PermissionError" in (await bash(python(send))).text


async def test_a_command_reaches_its_own_unix_socket(either, bash):
    program = (
        "os.chdir(os.environ['TMPDIR']); server = socket.create_server('s', family=socket.AF_UNIX);"
        "client = socket.socket(socket.AF_UNIX); client.connect('s'); client.send(b'hello');"
        "print(server.accept()[0].recv(5).decode())"
    )
    assert (await bash(python(program))).text == "hello"


async def test_a_link_is_no_way_to_the_users_socket(landlock, allowed, bash, home, monkeypatch):
    monkeypatch.chdir(home)
    with socket.create_server("agent", family=socket.AF_UNIX):
        connect = python("socket.socket(socket.AF_UNIX).connect('link')")
        assert "PermissionError" in (await bash(f"ln -s ~/agent link; {connect}")).text


async def test_a_command_opens_a_terminal_of_its_own(either, bash):
    child = "['sh', '-c', 'test -t 0 && echo hello > /dev/tty']"
    assert (await bash(python(f"import pty; pty.spawn({child})"))).text == "hello"


@pytest.mark.parametrize("redirection", ["<", ">"])
async def test_the_users_terminal_cannot_be_opened(landlock, allowed, bash, redirection):
    master, terminal = os.openpty()
    with os.fdopen(master), os.fdopen(terminal):
        result = await bash(f"true {redirection} {os.ttyname(terminal)}")
    assert "Permission denied" in result.text


async def test_a_command_keeps_the_status_of_its_signal(landlock, allowed, bash):
    assert (await bash("kill -KILL $$")).summary == "exit 137"


async def test_with_no_broker_only_a_given_port_is_open(use_backend, allowed, bash, site, get):
    use_backend(BasicLandlock)
    command = get(f"http://127.0.0.1:{site.port}")
    assert "Permission denied" in (await bash(command)).text
    assert (await bash(command, 0, needs=[f"port:{site.port}"])).text == "welcome"
    assert "PermissionError" in (await bash(python("socket.socket(socket.AF_UNIX)"))).text
