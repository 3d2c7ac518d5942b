"""Time checkpoints around a command and an edit, in a large repository and a small one."""

import os
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from benchmarks.inputs import chance, shared_repository
from benchmarks.stopwatch import Row, milliseconds, typical
from harness.repos import Repo
from neo_tui.config.paths import Project, data_dir
from neo_tui.repo.checkpoints import snapshots
from neo_tui.repo.checkpoints.checkpoints import Checkpoints
from neo_tui.repo.files import list_files

ROUNDS = 9
GOAL = 120


def rows() -> Iterator[Row]:
    small, large = (list(_measure(shared_repository(files))) for files in (100, 50_000))
    for (name, figure, *rest), (_, large_figure, *_) in zip(small, large, strict=True):
        yield f"{name}, 100; 50,000 files", (figure, large_figure), *rest


def _measure(repo: Repo) -> Iterator[Row]:
    files = [repo.path / name for name in list_files(repo.path) if name.startswith("services/")]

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

    place = Project.at(repo.path)
    with closing(Checkpoints(place, "benchmark")) as checkpoints:
        yield (
            "the first, made while the model thinks",
            milliseconds(checkpoints.take_first_snapshot),
            "ms",
        )
        yield "around a command", median(checkpoints), "ms", GOAL
        yield "around an edit", median(checkpoints, is_named=True), "ms"
    with closing(Checkpoints(place, "benchmark")) as checkpoints:
        yield "the first of a later launch", milliseconds(checkpoints.take_first_snapshot), "ms"
    unwatched = patch.object(snapshots, "MIN_ENTRIES_TO_WATCH", float("inf"))
    with unwatched, closing(Checkpoints(place, "benchmark")) as checkpoints:
        checkpoints.take_first_snapshot()
        yield "around a command without inotify, as on macOS", median(checkpoints), "ms", GOAL
    yield "floor: `lstat` of each file, twice", 2 * _lstat_of_each(files), "ms"
    stored = (data_dir() / "checkpoints").rglob("*.db")
    yield "disk", sum(file.stat().st_size for file in stored) / 1e6, "MB"
    repo.git("checkout", "-q", ".")


def _lstat_of_each(files: list[Path]) -> float:
    folders: dict[bytes, list[bytes]] = {}
    for file in files:
        folders.setdefault(bytes(file.parent), []).append(os.fsencode(file.name))

    def look() -> None:
        for folder, names in folders.items():
            opened = os.open(folder, os.O_RDONLY)
            for name in names:
                os.lstat(name, dir_fd=opened)
            os.close(opened)

    return typical(look)
