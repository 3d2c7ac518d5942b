"""Time webhooks, the door and a watch's looks, each against a real server on this machine."""

import asyncio
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from unittest.mock import patch

import httpx2

from benchmarks.stopwatch import Row, command, milliseconds
from harness.driver import until
from harness.github.server import FakeGitHub
from harness.receiver import Receiver
from harness.repos import Repo
from harness.services import local_daemons
from neo_tui.config.paths import Project
from neo_tui.journal import entries as journal
from neo_tui.store.database import Database, connect, transaction
from neo_tui.supervisor.context import DaemonService
from neo_tui.supervisor.daemon import serve_http
from neo_tui.supervisor.store import read_server_url, token_file
from neo_tui.supervisor.watches.control import add_watch
from neo_tui.supervisor.watches.polling import poll_watch
from neo_tui.supervisor.webhooks import delivery
from neo_tui.supervisor.webhooks.store import WebhookTarget, add_webhook

EVENTS, OTHER_ENTRIES = 300, 100_000


def rows() -> Iterator[Row]:
    own = {
        name: value for name, value in os.environ.items() if not name.startswith(("GH_", "XDG_"))
    }
    with (
        tempfile.TemporaryDirectory() as home,
        patch.dict(os.environ, own | {"HOME": home}, clear=True),
        closing(connect()) as db,
    ):
        repo = Repo.create(Path(home, "shop"))
        repo.commit("Start", {"README.md": "# Shop\n"})
        yield asyncio.run(_webhook(db, repo))
        yield "neo webhooks", command("webhooks", cwd=repo.path), "ms"
        yield asyncio.run(_door(repo))
        if shutil.which("gh"):
            yield from _looks(db, repo, Path(home))


async def _webhook(db: Database, repo: Repo) -> Row:
    with Receiver() as receiver:
        add_webhook(db, WebhookTarget(receiver.url, os.urandom(16).hex()))
        with transaction(db):
            for number in range(OTHER_ENTRIES + EVENTS):
                type = "run.failed" if number >= OTHER_ENTRIES else "tool.bash"
                journal.write(db, journal.Origin(), type, "Measure")
        async with local_daemons(DaemonService("webhooks", delivery.serve), repo.path) as start:
            began, _ = time.perf_counter(), start()
            await until(lambda: len(receiver.received) == EVENTS)
            took = (time.perf_counter() - began) * 1_000
    return f"webhook: {EVENTS} events behind {OTHER_ENTRIES:,} other entries", took, "ms"


async def _door(repo: Repo) -> Row:
    async with local_daemons(DaemonService("door", serve_http, exclusive=True), repo.path) as start:
        start()
        await until(read_server_url)
        headers, times = {"Authorization": f"Bearer {token_file().read_text().strip()}"}, []
        async with httpx2.AsyncClient(headers=headers, trust_env=False) as client:
            for _ in range(30):
                body = {"from": "ci", "text": "word " * 12_000}
                answer = await client.post(f"{read_server_url()}/notifications", json=body)
                times.append(answer.raise_for_status().elapsed.total_seconds() * 1_000)
    return "HTTP endpoint: a notification of 60 KB", median(times), "ms"


def _looks(db: Database, repo: Repo, home: Path) -> Iterator[Row]:
    with FakeGitHub(home) as github:
        hosted = github.host(repo)
        hosted.commit("greet", "Greet", {"greet.py": "\n"})
        pull = hosted.open_pull("greet")
        id = add_watch(db, Project.at(repo.path), pull.url).watch.id
        for number in range(300):
            pull.comment_on("greet.py", 1, f"Nit {number}", "ada")
        took = [milliseconds(lambda: poll_watch(db, id)) for _ in range(7)]
        yield "watch: a look at 300 new comments", took[0], "ms"
        yield "watch: a quiet look", median(took[2:]), "ms"
    yield "neo watch list", command("watch", "list", cwd=repo.path), "ms"
