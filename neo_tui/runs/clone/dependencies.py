"""Find the dependencies that the user has installed, and tell which of them suit a run."""

import filecmp
import os
import posixpath
import re
from collections.abc import Iterator
from fnmatch import translate
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from neo_tui.config.paths import real_path
from neo_tui.repo.git import Git

# Bundlers, test runners and code generators keep their output here, inside `node_modules`.
BUILD_OUTPUT_FOLDERS = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp", ".prisma")

_PYTHON_FILES = (
    *("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt"),
    *("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"),
)
_NODE_FILES = ("package.json", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock*")
# Each kind of folder, with the files that say what is installed in it.
_MANIFESTS = {".venv": _PYTHON_FILES, "venv": _PYTHON_FILES, "node_modules": _NODE_FILES}


class _DirectUrl(msgspec.Struct):
    url: str
    dir_info: dict[str, object] = {}


class _PackageJson(msgspec.Struct, rename="camel"):
    dependencies: dict[str, str] = {}
    dev_dependencies: dict[str, str] = {}


def find_installed(git: Git, commit: str) -> dict[str, list[str]]:
    """Return the checkout's folders of dependencies, each with the manifests that decide it."""
    # Not with pathspecs, which take git several times as long as listing every name.
    tracked = git.records("ls-tree", "-r", "--name-only", "--full-tree", commit)
    found = {}
    for kind, patterns in _MANIFESTS.items():
        is_manifest = re.compile("|".join(map(translate, patterns))).match
        manifests = [name for name in tracked if is_manifest(name.rpartition("/")[2])]
        for package in {posixpath.dirname(name) for name in manifests}:
            if _is_installed(git.folder / package / kind):
                found[posixpath.join(package, kind)] = [
                    name for name in manifests if _are_nested(posixpath.dirname(name), package)
                ]
    return found


def find_mismatch(checkout: Path, clone: Path, folder: str, manifests: list[str]) -> str:
    """Say why a run cannot use this folder of the user's, or return "" if it can."""
    try:
        for name in manifests:
            theirs, ours = checkout / name, clone / name
            if not (theirs.is_file() and ours.is_file() and filecmp.cmp(theirs, ours, False)):
                return f"the run's {name} differs from yours"
        find_copies = _node_copies if Path(folder).name == "node_modules" else _python_copies
        if any(path.is_relative_to(checkout) for path in find_copies(checkout / folder)):
            return "it holds a copy of your code, which would be tested in place of the run's"
    except (OSError, ValueError, msgspec.DecodeError) as error:
        return f"neo cannot tell what it holds ({error})"
    return ""


def _is_installed(folder: Path) -> bool:
    is_marked = folder.name == "node_modules" or os.path.lexists(folder / "pyvenv.cfg")
    return is_marked and folder.is_dir() and not folder.is_symlink()


def _are_nested(one: str, other: str) -> bool:
    """Whether one folder holds the other. A workspace's packages share the lock file above them."""
    return Path(one).is_relative_to(other) or Path(other).is_relative_to(one)


def _python_copies(environment: Path) -> Iterator[Path]:
    """Yield the folders from which packages were installed as copies, whole or in part.

    An editable install is a copy in part if its compiled modules are in the environment.
    """
    for record in environment.glob("lib/*/site-packages/*.dist-info/direct_url.json"):
        origin = msgspec.json.decode(record.read_bytes(), type=_DirectUrl)
        url = urlsplit(origin.url)
        is_editable, files = origin.dir_info.get("editable"), record.with_name("RECORD")
        if url.scheme == "file" and (not is_editable or b".so," in files.read_bytes()):
            yield real_path(unquote(url.path))


def _node_copies(modules: Path) -> Iterator[Path]:
    """Yield the folders of the `file:` packages that are not links. Yarn and pnpm copy them."""
    package = modules.parent
    if (manifest := package / "package.json").is_file():
        listed = msgspec.json.decode(manifest.read_text("utf-8-sig"), type=_PackageJson)
        for name, wanted in (listed.dependencies | listed.dev_dependencies).items():
            if wanted.startswith("file:") and (modules / name).exists():
                origin = real_path(package / wanted.removeprefix("file:"))
                if origin.is_dir() and real_path(modules / name) != origin:
                    yield origin
