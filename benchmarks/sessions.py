"""Resume, scrolling, search and the session picker, on long and many sessions."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.inputs import WORDS, chance, save_session, scripted_model, shared_repository, words
from benchmarks.stopwatch import (
    BARE_SCREEN,
    KEY,
    Row,
    command,
    launch,
    milliseconds,
    p95,
    press,
    rest,
    typical,
    until_drawn,
    until_still,
)
from harness.terminal import Terminal
from neo_tui import api
from neo_tui.session.catalog import rename_session
from neo_tui.session.search import search
from neo_tui.store.database import Database, connect

LAST = "FINISHED"
FRAME_GOAL = 16
SIZE = (120, 40)
PAGE_UP, NEW_TAB, NEXT_TAB, F2, ESCAPE = "\x1b[5~", "\x1bo", "\x1b[19~", "\x1bOQ", "\x1b"
QUERIES = {
    "common words": (lambda: " ".join(chance.sample(WORDS[:20], chance.randint(1, 2))), 20),
    "rare words": (lambda: " ".join(chance.sample(WORDS[1_000:], chance.randint(1, 2))), 20),
    "a phrase": (lambda: f'"{words(2)}"', 100),
    "a prefix": (lambda: f"{chance.choice(WORDS[:200])[:3]}*", 100),
}


def rows() -> Iterator[Row]:
    root = shared_repository(100).path
    with scripted_model("Hello"), closing(connect()) as db:
        ids = [save_session(db, root, size, LAST) for size in (20, 20_000)]
        yield from _resuming(root, ids)
        yield from _moving_about(root, ids[1])
        yield from _floors()
        yield from _archiving(root, ids)
        figures = []
        for count in (10, 9_990):
            for _ in range(count):
                newest = save_session(db, root, 48)
            rename_session(db, newest, LAST)
            figures.append([*_searching(db, root), *_picking(root)])
        for (name, small, *more), (_, large, *_) in zip(*figures, strict=True):
            yield f"{name}, 10; 10,000 sessions", (small, large), *more


def _resuming(root: Path, ids: list[str]) -> Iterator[Row]:
    pairs = [
        [launch("resume", id, cwd=root, showing=LAST, times=1) for id in ids] for _ in range(7)
    ]
    short, long = map(median, zip(*pairs, strict=True))
    yield "resume, 20 messages", short, "ms"
    yield "resume, 20,000 messages, against that", long / short, "×", 1.1
    plain = (launch("--plain", "resume", id, cwd=root, showing=LAST, times=3) for id in ids)
    yield "`--plain`: resume, 20; 20,000 messages", tuple(plain), "ms"


def _moving_about(root: Path, id: str) -> Iterator[Row]:
    with Terminal("resume", id, cwd=root, size=SIZE, emulated=False) as terminal:
        until_drawn(terminal, lambda: None, "context")
        rest(terminal, 1)
        figures = {
            "key echo": p95(press(terminal, KEY, KEY) for _ in range(40)),
            "page up": p95(press(terminal, PAGE_UP) for _ in range(80)),
            "resize": _resizing(terminal),
        }
        press(terminal, NEW_TAB, "New chat")
        rest(terminal, 1)
        figures["tab switch"] = p95(press(terminal, NEXT_TAB, "help") for _ in range(40))
    for name, figure in figures.items():
        yield f"{name}, p95, 20,000 messages", figure, "ms", FRAME_GOAL


def _resizing(terminal: Terminal) -> float:
    def resize(columns: int) -> float:
        rest(terminal, 0.1)
        return until_drawn(terminal, lambda: terminal.resize(columns, SIZE[1]), "help")

    return p95(map(resize, range(90, 120)))


def _floors() -> Iterator[Row]:
    with Terminal(
        *BARE_SCREEN, cwd=Path(), program=sys.executable, size=SIZE, emulated=False
    ) as bare:
        until_drawn(bare, lambda: None, "help")
        rest(bare, 0.5)
        yield "floor: bare Textual, resize, p95", _resizing(bare), "ms"
        openings = []
        for _ in range(9):
            openings.append(press(bare, F2, "a choice"))
            press(bare, ESCAPE, "help")
        yield "floor: bare Textual, a picker opens", median(openings), "ms"


def _archiving(root: Path, ids: list[str]) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for verb, *templates in (
            ("show", "{id}"),
            ("export", "{id}", "{folder}/{id}.json", "--json"),
            ("import", "{folder}/{id}.json"),
            ("delete", "{id}"),
        ):
            typed = ([each.format(id=id, folder=folder) for each in templates] for id in ids)
            took = tuple(command("sessions", verb, *each, cwd=root, times=1) for each in typed)
            yield f"`neo sessions {verb}`, 20; 20,000 messages", took, "ms"


def _searching(db: Database, root: Path) -> Iterator[Row]:
    for name, (query, goal) in QUERIES.items():
        took = p95(milliseconds(partial(search, db, query())) for _ in range(60))
        yield f"search for {name}, p95", took, "ms", goal
    yield "Python API: `search`", typical(partial(api.search, WORDS[0])), "ms"
    yield "`neo sessions search`", command("sessions", "search", WORDS[0], cwd=root), "ms"
    yield "`neo sessions`", command("sessions", cwd=root), "ms", 80
    yield "`neo sessions --json`", command("sessions", "--json", cwd=root), "ms", 80
    with Terminal("--plain", cwd=root, size=SIZE, emulated=False) as terminal:
        rest(terminal, 2)
        yield "`--plain`: `/resume`", press(terminal, "/resume\r", "which session"), "ms"
        press(terminal, "\x03")
        yield "`--plain`: `/search`", press(terminal, f"/search {WORDS[0]}\r", "which match"), "ms"


def _picking(root: Path) -> Iterator[Row]:
    with Terminal(cwd=root, size=SIZE, emulated=False) as terminal:
        until_drawn(terminal, lambda: None, "help")
        rest(terminal, 2)
        openings, keys = [], []
        for _ in range(9):
            press(terminal, "/resume ")
            openings.append(press(terminal, "\r", LAST))
            keys += [until_still(terminal, letter) for letter in chance.choice(WORDS[:2_000])[:3]]
            press(terminal, ESCAPE, "help")
        yield "the picker opens, with its preview", median(openings), "ms", FRAME_GOAL
        yield "the slowest of nine such openings", max(openings), "ms"
        yield "a key in the picker, with its preview, p95", p95(keys), "ms", FRAME_GOAL
