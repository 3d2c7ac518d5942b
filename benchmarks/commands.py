"""The commands that list what is recorded or defined, as whole processes, and the Python API's."""

import datetime
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.inputs import WORDS, chance, scripted_model, shared_repository, words
from benchmarks.stopwatch import Row, command, typical
from neo_tui import api
from neo_tui.config.paths import Project
from neo_tui.journal import spending
from neo_tui.journal.decisions import create_decision
from neo_tui.journal.entries import Origin
from neo_tui.store.database import Database, connect, transaction
from neo_tui.store.repositories import repository_id

LISTING_GOAL = 80


def rows() -> Iterator[Row]:
    root = shared_repository(100).path

    def run(typed: str) -> float:
        return command(*typed.split(), cwd=root)

    yield "`neo --help`", run("--help"), "ms", LISTING_GOAL
    yield "floor: Python, importing click and sqlite3", _python("import click, sqlite3"), "ms"
    yield "Python API: `import neo_tui.api`, whole process", _python("import neo_tui.api"), "ms"
    with scripted_model("Hello"):
        for typed in ("config", "repos", "mcp list", "doctor", f"log idea {WORDS[0]}"):
            yield f"`neo {typed.partition(' idea')[0]}`", run(typed), "ms"

    listings = ("cost", "cost --json", "logs", "decision list", "agents", "skills")
    figures = []
    with closing(connect()) as db:
        for rows, definitions in ((10, 5), (9_990, 95)):
            _record(db, Origin(repository_id(db, Project.at(root))), rows)
            _define(Path(os.environ["NEO_HOME"]), definitions)
            figures.append([*map(run, listings), typical(api.pending)])
    *costs, logs, decisions, agents, skills, pending = zip(*figures, strict=True)
    for typed, figure in zip(listings, costs, strict=False):
        yield f"`neo {typed}`, 10; 10,000 rows", figure, "ms", LISTING_GOAL
    yield "`neo logs`, 20; 20,000 entries", logs, "ms"
    yield "`neo decision list`, 10; 10,000 open", decisions, "ms"
    yield "Python API: `pending`, 10; 10,000 open", pending, "ms"
    yield "`neo agents`, 5; 100 of the user's", agents, "ms"
    yield "`neo skills`, 5; 100 of the user's", skills, "ms"


def _python(program: str) -> float:
    return typical(partial(subprocess.run, [sys.executable, "-c", program], check=True))


def _record(db: Database, origin: Origin, count: int) -> None:
    """Spending is added up by day, so each charge is moved to an earlier day as it is made."""
    (days,) = db.execute("SELECT count(*) FROM spending").fetchone()
    with transaction(db):
        for number in range(days, days + count):
            agent, model = chance.choice(WORDS[:8]), f"model-{number % 5}"
            spending.charge(db, origin._replace(agent=agent), model, chance.random())
            day = datetime.date.today() - datetime.timedelta(days=1 + number // 5)
            db.execute("UPDATE spending SET day = ? WHERE day = ?", (str(day), spending.today()))
            create_decision(db, origin, f"{words(10)}?")


def _define(home: Path, count: int) -> None:
    (home / "agents").mkdir(exist_ok=True)
    for name in (f"job-{chance.randbytes(4).hex()}" for _ in range(count)):
        about = f"name: {name}\ndescription: Does {words(12)}\n"
        (home / f"agents/{name}.yml").write_text(f"{about}prompt: Do {words(200)}\n")
        (skill := home / f"skills/{name}").mkdir(parents=True)
        (skill / "SKILL.md").write_text(f"---\n{about}---\n{words(500)}\n")
