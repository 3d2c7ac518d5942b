"""Resume, scrolling, search and the session picker, on long and many sessions."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.inputs import WORDS, chance, repository, save_session, words
from benchmarks.stopwatch import (
    KEY,
    Row,
    command,
    launch,
    milliseconds,
    p95,
    press,
    rest,
    until_drawn,
    until_still,
)
from harness.terminal import Terminal
from neo_tui.session.search import search
from neo_tui.store.database import Database, connect

LAST = "FINISHED"


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, closing(connect()) as db:
        root = repository(Path(folder), 50).path
        short, long = (save_session(db, root, size, LAST) for size in (20, 20_000))
        times = [launch("resume", id, cwd=root, showing=LAST) for id in (short, long)]
        yield "resume, 20 messages", times[0], "ms"
        yield "resume, 20,000 messages, against that", times[1] / times[0], "×"
        yield from _moving_about(root, long)
        for _ in range(10_000):
            save_session(db, root, 48)
        yield from _searching(db)
        yield (
            "`neo sessions search`, 500,000 messages",
            command("sessions", "search", WORDS[0], cwd=root),
            "ms",
        )
        yield "`neo sessions`, 10,000 sessions", command("sessions", cwd=root), "ms"
        yield (
            "`neo sessions --json`, 10,000 sessions",
            command("sessions", "--json", cwd=root),
            "ms",
        )
        yield from _picking(root)


def _moving_about(root: Path, id: str) -> Iterator[Row]:
    with Terminal("resume", id, cwd=root, size=(120, 40), emulated=False) as terminal:
        until_drawn(terminal, lambda: None, "context")
        rest(terminal, 1)
        size = "20,000 messages, p95"
        yield f"key echo, {size}", p95(press(terminal, KEY, KEY) for _ in range(60)), "ms"
        yield f"page up, {size}", p95(press(terminal, "\x1b[5~") for _ in range(100)), "ms"

        def resize(columns: int) -> float:
            rest(terminal, 0.15)
            return until_drawn(terminal, lambda: terminal.resize(columns, 40), "help")

        yield f"resize, {size}", p95(resize(100 + number) for number in range(20)), "ms"
        press(terminal, "\x1bo", "New chat")
        rest(terminal, 1)
        yield (
            f"tab switch, {size}",
            p95(press(terminal, "\x1b[19~", "help") for _ in range(40)),
            "ms",
        )


def _searching(db: Database) -> Iterator[Row]:
    queries = {
        "common words": lambda: " ".join(chance.sample(WORDS[:20], chance.randint(1, 2))),
        "rare words": lambda: " ".join(chance.sample(WORDS[1_000:], chance.randint(1, 2))),
        "a phrase": lambda: f'"{words(2)}"',
        "a prefix": lambda: f"{chance.choice(WORDS[:200])[:3]}*",
    }
    for name, query in queries.items():
        figures = [milliseconds(lambda asked=query(): search(db, asked)) for _ in range(60)]  # noqa: B008
        yield f"search for {name}, 500,000 messages, p95", p95(figures), "ms"


def _picking(root: Path) -> Iterator[Row]:
    with Terminal(cwd=root, size=(120, 40), emulated=False) as terminal:
        until_drawn(terminal, lambda: None, "help")
        rest(terminal, 2)
        openings, keys = [], []
        for _ in range(10):
            press(terminal, "/resume ")
            openings.append(until_still(terminal, "\r"))
            keys += [until_still(terminal, letter) for letter in WORDS[0][:2]]
            press(terminal, "\x1b", "help")
        yield "session picker and preview, 10,000 sessions: open, p95", p95(openings), "ms"
        yield "session picker and preview, 10,000 sessions: a key, p95", p95(keys), "ms"
