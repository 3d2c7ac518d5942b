"""A supervisor's start, its idling and how soon it wakes, and its commands on a long journal."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.inputs import scripted_model, shared_repository
from benchmarks.stopwatch import Row, command, launch, typical
from harness.runs import eventually
from neo_tui.config.paths import Project
from neo_tui.store.database import Database, connect, transaction
from neo_tui.supervisor import messages
from neo_tui.supervisor.store import DEFAULT_NAME, find_supervisor, supervisor_agent_name

IDLE_SECONDS = 5
READINGS = ("supervisor status", "supervisor activity", "supervisor briefing", "schedule list")


def rows() -> Iterator[Row]:
    folder = shared_repository(100).path
    with scripted_model("Hello") as model, closing(connect()) as db:

        def be_answered() -> None:
            count = len(model.requests)
            messages.send_user_message(db, DEFAULT_NAME, Project.at(folder), "Hello")
            eventually(lambda: len(model.requests) > count)
            eventually(lambda: not find_supervisor(db, DEFAULT_NAME).thinking_since)

        yield "`neo supervise --detach`", command("supervise", "-d", cwd=folder, times=1), "ms"
        try:
            be_answered()
            yield "supervisor: a message, until its turn has ended", typical(be_answered), "ms"
            add = ("schedule", "add", "tidy", "-p", "Tidy", "--cron", "30 2 * * *")
            yield "`neo schedule add`", command(*add, cwd=folder, times=1), "ms"
            figures = []
            for count in (0, 100_000):
                _add_history(db, count)
                figures.append([command(*each.split(), cwd=folder, times=3) for each in READINGS])
            for name, figure in zip(READINGS, zip(*figures, strict=True), strict=True):
                yield f"`neo {name}`, 50; 100,000 journal entries", figure, "ms"
            opening = launch("supervise", cwd=folder, showing="Watching", times=1)
            yield "screen: `neo supervise` shows its tab", opening, "ms"
            pid = find_supervisor(db, DEFAULT_NAME).pid
            before = cpu_seconds(pid)
            time.sleep(IDLE_SECONDS)
            used = (cpu_seconds(pid) - before) / IDLE_SECONDS * 100
            yield "supervisor: idle CPU, 100,000 journal entries", used, "%", 0.5
        finally:
            stopping = command("supervise", "--kill", cwd=folder, times=1)
        yield "`neo supervise --kill`", stopping, "ms"


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(each.read_text().split()[0]) for each in threads) / 1e9


def _add_history(db: Database, count: int) -> None:
    """Over a hundred days. One entry in ten is the supervisor's."""
    start = time.time() - 100 * 86_400
    kinds = [("supervisor.said", supervisor_agent_name(DEFAULT_NAME)), *[("cost", "developer")] * 9]
    with transaction(db):
        db.executemany(
            "INSERT INTO journal (at, type, agent, text, data) VALUES (?, ?, ?, 'Done', ?)",
            ((start + n * 86.4, *kinds[n % 10], '{"usd": 0.01}') for n in range(count)),
        )
