"""Time a dispatch in a large repository, and `neo runs` over many rows, as whole processes."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from harness.repos import Repo
from harness.terminal import NEO
from neo_tui.config.paths import Place
from neo_tui.runs import control
from neo_tui.runs.records import lock_name
from neo_tui.store.database import Database, connect, transaction
from neo_tui.store.locks import Lock
from neo_tui.store.repositories import repository_id

ROUNDS = 7
ROWS = 10_000


def rows() -> Iterable[tuple[str, float, str]]:
    for count in (50_000, 300):
        with (
            tempfile.TemporaryDirectory() as scratch,
            patch.dict(os.environ, NEO_HOME=f"{scratch}/neo", ANTHROPIC_API_KEY="never-sent"),
            closing(connect()) as db,
        ):
            repo = Repo.create(Path(scratch, "project"))
            repo.git("config", "gc.auto", "0")
            repo.commit("Start", {f"part_{n // 10}/file_{n}.py": f"{n}\n" for n in range(count)})
            # With every slot taken no clone is made, which would slow the next round.
            _add_runs(db, repo, "running", 4)
            locks = [Lock(lock_name(id), "") for (id,) in db.execute("SELECT id FROM runs")]
            timings = [_dispatch(db, repo) for _ in range(ROUNDS)]
            for lock in locks:
                lock.close()
            printed, ended = map(statistics.median, zip(*timings, strict=True))
            yield f"dispatch: the id is printed, {count:,} files", printed, "ms"
            yield f"dispatch: whole process, {count:,} files", ended, "ms"
            if count < ROWS:
                _add_runs(db, repo, "completed", ROWS)
                for flags in (["--last", "30"], [], ["--json"]):
                    took = statistics.median(_whole(repo, "runs", *flags) for _ in range(ROUNDS))
                    yield f"{' '.join(['neo runs', *flags])}, {ROWS:,} rows", took, "ms"
                floor = statistics.median(_whole(repo, "--help") for _ in range(ROUNDS))
                yield "neo --help, to compare", floor, "ms"


def _dispatch(db: Database, repo: Repo) -> tuple[float, float]:
    began, command = time.perf_counter(), [NEO, "run", "developer", "--prompt", "Measure"]
    with subprocess.Popen(command, cwd=repo.path, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        id, printed = process.stdout.readline().strip(), time.perf_counter()
    ended = time.perf_counter()
    assert control.cancel(db, id).status == "cancelled"
    return (printed - began) * 1000, (ended - began) * 1000


def _whole(repo: Repo, *arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([NEO, *arguments], cwd=repo.path, capture_output=True, check=True)
    return (time.perf_counter() - began) * 1000


def _add_runs(db: Database, repo: Repo, status: str, count: int) -> None:
    repository, now = repository_id(db, Place.at(repo.path)), time.time()
    result = '{"kind": "change", "status": "completed", "summary": "%s"}' % ("Done. " * 50)
    with transaction(db):
        db.executemany(
            "INSERT INTO runs (id, status, repository_id, created_at, result_json, agent, title,"
            " base, cwd, priority, max_total, max_per_repo, meta_json) VALUES (?, ?, ?, ?, ?,"
            " 'developer', 'Add rate limiting to the login form', '', '', 'medium', 5, 4, 'null')",
            [(os.urandom(6).hex(), status, repository, now, result) for _ in range(count)],
        )
