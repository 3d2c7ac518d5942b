"""From dispatch to a run's first request, with overlays and with `npm ci` on a warm cache."""

import io
import json
import os
import statistics
import subprocess
import tarfile
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing
from hashlib import sha512
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.inputs import scripted_model, words
from benchmarks.stopwatch import Row
from harness.repos import Repo
from harness.runs import Runs, finish
from harness.terminal import NEO

ROUNDS = 3
PACKAGES = (3, 300)
FILES, FILE_BYTES = 25, 20_000  # of a package, so that 300 make 150 MB
# With other manifests than the run's, the user's folder is not overlaid.
WAYS = (("with overlays", "", 2), ("from the lock file", "\n", 10))


def rows() -> Iterator[Row]:
    with TemporaryDirectory(prefix="neo-bench-") as top:
        small, large = (_measure(Path(top, str(count)), count) for count in PACKAGES)
    for (way, _, goal), *figures in zip(WAYS, small, large, strict=True):
        name = f"dispatch to the first request, {way}, 1.5; 150 MB of dependencies"
        yield name, tuple(figures), "s", goal


def _measure(top: Path, packages: int) -> list[float]:
    figures = []
    with patch.dict(os.environ, npm_config_cache=str(top / "cache")), scripted_model("") as model:
        repo = _create_project(top, packages)

        def neo(*arguments: str) -> subprocess.CompletedProcess[str]:
            return subprocess.run([NEO, *arguments], cwd=repo.path, capture_output=True, text=True)

        def dispatch(runs: Runs) -> float:
            model.script(finish())
            model.times.clear()
            began = time.monotonic()
            run = runs.start_and_wait("--check", f"node -r package-{packages - 1} -e ''")
            assert run.status == "completed", run
            return model.times[0][0] - began

        with closing(Runs(neo)) as runs:
            for _, edit, _ in WAYS:
                repo.write({"package.json": repo.read("package.json") + edit})
                figures.append(statistics.median(dispatch(runs) for _ in range(ROUNDS)))
    return figures


def _create_project(top: Path, packages: int) -> Repo:
    """Install generated packages, locked to a registry that is never asked: the cache has them."""
    repo, versions, locked = Repo.create(top / "project"), {}, {}
    for name in (f"package-{number}" for number in range(packages)):
        archive = _pack(top / f"{name}.tgz", name)
        versions[name] = "1.0.0"
        locked[f"node_modules/{name}"] = {
            "version": "1.0.0",
            "resolved": f"https://registry.invalid/{archive.name}",
            "integrity": f"sha512-{b64encode(sha512(archive.read_bytes()).digest()).decode()}",
        }
    manifest = {"dependencies": versions}
    lock = {"lockfileVersion": 3, "packages": {"": manifest} | locked}
    files = {"package.json": json.dumps(manifest), "package-lock.json": json.dumps(lock)}
    repo.commit("Add the project", files | {".gitignore": "node_modules\n"})
    for arguments in (("cache", "add", *top.glob("*.tgz")), ("ci", "--offline")):
        subprocess.run(["npm", *arguments], cwd=repo.path, check=True, stdout=subprocess.DEVNULL)
    os.sync()
    return repo


def _pack(path: Path, name: str) -> Path:
    files = {f"{n or 'index'}.js": f"// {words(FILE_BYTES // 5)}" for n in range(FILES)}
    files["package.json"] = json.dumps({"name": name, "version": "1.0.0"})
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for file, text in files.items():
            entry = tarfile.TarInfo(f"package/{file}")
            entry.size = min(len(text), FILE_BYTES)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return path
