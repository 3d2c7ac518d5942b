"""Time checkpoints around a command and an edit, in a large repository and a small one."""

import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from harness.repos import Repo
from neo_tui.config.paths import Place
from neo_tui.repo.checkpoints import snapshots
from neo_tui.repo.checkpoints.checkpoints import Checkpoints

ROUNDS = 9
MAX_DEPTH = 8


def rows() -> Iterable[tuple[str, float, str]]:
    chance = random.Random()
    for count in (50_000, 300):
        with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, NEO_HOME=scratch):
            repo = Repo.create(Path(scratch, "project"))
            files = _fill(repo, count, chance)
            for name, figure, unit in _measure(repo, files, chance):
                yield f"checkpoint: {name}, {count:,} files", figure, unit


def _fill(repo: Repo, count: int, chance: random.Random) -> list[Path]:
    """Ten files a folder and 4 KB a file on average, beside an ignored `node_modules`."""
    folders = [Path()]
    while len(folders) < count // 10:
        if len((parent := chance.choice(folders)).parts) < MAX_DEPTH:
            folders.append(parent / f"part_{len(folders)}")
    words = [chance.randbytes(chance.randint(1, 5)).hex() for _ in range(2_000)]
    names = [f"{chance.choice(folders)}/file_{number}.py" for number in range(count)]
    for name in names:
        repo.write({name: " ".join(chance.choices(words, k=int(chance.expovariate(1 / 570))))})
    repo.write({f"node_modules/package_{n}/index.js": str(n) for n in range(count // 10)})
    repo.write({".gitignore": "node_modules/\n.env\n", ".env": "DEBUG=1\n"})
    repo.git("add", "-A")
    return [repo.path / name for name in names]


def _measure(
    repo: Repo, files: list[Path], chance: random.Random
) -> Iterable[tuple[str, float, str]]:
    def around(checkpoints: Checkpoints, is_named: bool) -> float:
        edited = chance.sample(files, 1 if is_named else 3)
        start = time.perf_counter()
        mark = checkpoints.before(edited[0] if is_named else None)
        for file in edited:
            file.write_text(chance.randbytes(2_000).hex())
        change = checkpoints.after(mark)
        took = time.perf_counter() - start
        assert {repo.path / file.path for file in change.files} == set(edited)
        return took * 1000

    def median(checkpoints: Checkpoints, is_named: bool = False) -> float:
        return statistics.median(around(checkpoints, is_named) for _ in range(ROUNDS))

    place = Place.at(repo.path)
    with closing(Checkpoints(place, "benchmark")) as checkpoints:
        yield "first snapshot", _seconds(checkpoints.prime), "s"
        yield "around a command", median(checkpoints), "ms"
        yield "around an edit", median(checkpoints, is_named=True), "ms"
    with closing(Checkpoints(place, "benchmark")) as checkpoints:
        yield "first snapshot of a later launch", _seconds(checkpoints.prime), "s"
    unwatched = patch.object(snapshots, "WATCH_FROM", float("inf"))
    with unwatched, closing(Checkpoints(place, "benchmark")) as checkpoints:
        checkpoints.prime()
        yield "around a command without inotify", median(checkpoints), "ms"
    stored = (repo.path.parent / "checkpoints").rglob("*.db")
    yield "disk", sum(file.stat().st_size for file in stored) / 1e6, "MB"


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
