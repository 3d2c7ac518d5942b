"""The supervisor's HTTP server, on a port of its own choosing."""

import asyncio
import json
import socket
import stat
from contextlib import closing
from urllib.parse import urlsplit

import httpx2
import pytest

from harness.driver import until
from harness.services import local_daemons
from neo_tui.journal import entries as journal
from neo_tui.journal.decisions import list_decisions
from neo_tui.runs.store import list_runs
from neo_tui.store.database import connect
from neo_tui.supervisor import daemon, http_server
from neo_tui.supervisor.context import DaemonService
from neo_tui.supervisor.store import read_server_url, token_file
from neo_tui.supervisor.watches.store import list_watches

HELLO = {"from": "ci", "text": "The nightly build is red"}


@pytest.fixture
def db():
    with closing(connect()) as db:
        yield db


@pytest.fixture
async def start(repo):
    async with local_daemons(
        DaemonService("door", daemon.serve_http, exclusive=True), repo.path
    ) as start:
        yield start


@pytest.fixture
async def door(start):
    start()
    await until(read_server_url)
    headers = {"Authorization": f"Bearer {token_file().read_text().strip()}"}
    options = {"headers": headers, "trust_env": False, "verify": False}
    async with httpx2.AsyncClient(base_url=read_server_url(), **options) as client:
        yield client


async def test_a_message_and_a_notification_arrive_with_their_source(door, db):
    token = door.headers["Authorization"].split()[1]
    assert (await door.post("/messages", json=HELLO)).status_code == 201
    (message,) = journal.read(db, "supervisor.outside")
    assert (message.text, message.data["source"]) == (HELLO["text"], "ci")

    body = json.dumps({"from": "ci", "text": f"Déployé with {token}"}, ensure_ascii=False)
    answer = await door.post("/notifications", content=body.encode("utf-8-sig"))
    (notice,) = list_decisions(db, pending=True)
    assert notice.id == answer.json()["id"] and notice.question.startswith("From ci: Déployé")
    assert token not in "".join(db.iterdump())

    assert urlsplit(read_server_url()).hostname == "127.0.0.1"
    assert stat.S_IMODE(token_file().stat().st_mode) == 0o600


async def test_a_watch_added_over_http_only_notifies(door, db, hosted):
    hosted.commit("greet", "Greet", {"greet.py": ""})
    asked = {"from": "codex", "pr": hosted.open_pull("greet").url}
    assert (await door.post("/watches", json=asked | {"mode": "autopilot"})).status_code == 400
    assert (await door.post("/watches", json=asked | {"pr": "1"})).status_code == 400
    assert (await door.post("/watches", json=asked | {"pr": "acme/shop#9"})).status_code == 404
    assert list_watches(db) == []
    assert (await door.post("/watches", json=asked)).json()["new"]
    assert [(each.mode, each.source) for each in list_watches(db)] == [("notify", "codex")]


async def test_a_refused_request_leaves_no_trace(door, db):
    async def endless():
        for _ in range(100):
            yield b" " * 1_024

    before, port = journal.read(db), door.base_url.port
    cases = [
        (401, {"headers": {"Authorization": ""}}),
        (401, {"headers": {"Authorization": "Bearer wrong"}}),
        (401, {"headers": {"Authorization": "Bearer é".encode("latin-1")}}),
        (403, {"headers": {"Host": f"rebound.invalid:{port}"}}),
        (403, {"headers": {"Host": "127.0.0.1"}}),
        (403, {"headers": {"Origin": "https://page.invalid"}}),
        (403, {"headers": {"Origin": "null"}}),
        (413, {"json": HELLO | {"text": "x" * 65_536}}),
        (413, {"content": endless()}),
        (405, {"method": "GET"}),
        *((404, {"url": path}) for path in ("/runs", "/decisions", "/push", "/")),
        *((400, {"json": each}) for each in ([], {"text": "x"}, HELLO | {"text": " "})),
        *((400, {"json": HELLO | {"to": name}}) for name in ("../x", "defualt")),
        *((400, {"content": each}) for each in (b"", b"\xff{", b"[" * 60_000)),
        (400, {"content": rb'{"from": "ci", "text": "\ud800"}'}),
    ]
    for status, case in cases:
        usual = {"method": "POST", "url": "/messages", "json": None if "content" in case else HELLO}
        answer = await door.request(**usual | case)
        assert (answer.status_code, bool(answer.json()["error"])) == (status, True), case
    del door.headers["Authorization"]
    assert (await door.post("/messages", json=HELLO)).status_code == 401
    assert journal.read(db) == before and list_runs(db) == []


async def test_a_body_at_the_limit_is_taken_and_a_flood_is_not(door):
    body = json.dumps(HELLO).ljust(64 * 1_024)
    answers = [await door.post("/notifications", content=body) for _ in range(61)]
    assert [each.status_code for each in answers] == [201] * 60 + [429]


async def test_a_body_that_never_comes_holds_up_nobody(door, monkeypatch):
    monkeypatch.setattr(http_server, "READ_SECONDS", 0.2)
    reader, writer = await asyncio.open_connection("127.0.0.1", door.base_url.port)
    lines = ["POST /messages HTTP/1.1", f"Host: localhost:{door.base_url.port}"]
    lines += [f"Authorization: {door.headers['Authorization']}", "Content-Length: 9", "", "{"]
    with closing(writer):
        writer.write("\r\n".join(lines).encode())
        assert b"408" in await reader.readline()


async def test_another_daemon_takes_it_over_with_a_new_token(start):
    first, _ = start("one"), start("two")
    await until(read_server_url)
    token = token_file().read_text()
    first.cancel()
    await asyncio.wait([first])
    await until(read_server_url)
    assert token_file().read_text() != token


async def test_a_port_in_use_is_named(start, db, user_settings, neo):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        user_settings(f"door: {{port: {taken.getsockname()[1]}}}")
        start()
        await until(lambda: journal.read(db, "supervisor.fault"))
        assert "The door is closed" in neo("webhooks", "door").stderr
    assert "Change `door.port`" in journal.read(db, "supervisor.fault")[0].text
