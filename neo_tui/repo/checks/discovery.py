"""Find the commands that test and lint a project, from its files alone. Nothing is run."""

import os
import re
import shlex
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from neo_tui.config.layers import Config
from neo_tui.config.paths import Project, UnreadableFile, abbreviate, read_text
from neo_tui.repo.checks.scripts import (
    MAKEFILES,
    expand_scripts,
    expand_targets,
    read_committed,
    read_table,
)
from neo_tui.repo.files import list_files
from neo_tui.repo.git import Git

MAX_DEPTH = 3  # of a package's folder
MAX_SHOWN = 10
MAX_MANIFEST_BYTES = 1_000_000

_PYTHON_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "pytest.ini")
_GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_READ_FILES = (*MAKEFILES, *_PYTHON_FILES, "requirements-dev.txt", "package.json", "Cargo.toml")
_MANIFESTS = {*_READ_FILES, *_GRADLE_FILES, "go.mod", "pom.xml"}
_NODE_LOCK_FILES = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
}
_NOT_A_PACKAGE = re.compile(
    r"(^|/)([._][^/]*|examples?|samples?|demos?|docs?|tests?|e2e|fixtures?|testdata|templates?"
    r"|bench(es|marks?)?|fuzz|vendor|third[_-]party|node_modules)(/|$)"
)
# What rewrites files, waits, installs, publishes or needs the user's services.
_UNFIT = re.compile(
    r"""--(fix|write|apply|update-?[sS]napshots?|snapshot-update|in-place|open|ui)\b(?![=-](false|dry))
    | --watch(All)?\b(?![= ]false) | \b(nodemon|ptw|watchexec|(cargo|vitest)[ -]watch)\b
    | \b(jest|vitest|ava)\b[^;&|\n]*\s-u\b
    | \b(mocha|vitest|tsc|prettier|gofmt|gofumpt|goimports)\b[^;&|\n]*\s-w\b | \bsed\s+-i
    | (?<![-\w])(black|isort|ruff\s+format|(cargo|go)\s+fmt|go\s+mod\s+tidy)\b
      (?![^;&|\n]*-(check|diff))
    | \b(pre-commit|docker|podman|kubectl|sudo|cypress|playwright|publish|deploy)\b
    | no\ test\ specified""",
    re.VERBOSE,
)
_PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")

_PYTEST_STYLE = re.compile(
    r"^(?:(?:import|from) pytest\b|(?:async )?def test_(?!suite\b)|class Test\w*(?:\(\))?:)", re.M
)

_Texts = Callable[[Sequence[str]], dict[str, str]]


@dataclass(frozen=True)
class _Package:
    """A folder with a manifest."""

    path: Path
    files: frozenset[str]  # from the folder, at any depth
    texts: dict[str, str]  # of its manifests
    parents: list["_Package"]  # the nearest first
    read: _Texts  # any of the repository's files, by their paths from its root
    prefix: str  # of such a path, for this folder
    is_for_clone: bool  # its checks will run in a clone, which has environments of its own

    @cached_property
    def python_tests(self) -> list[str]:
        return sorted(it for it in self.files if it.endswith(".py") and _PYTHON_TEST.search(it))

    @cached_property
    def has_own_python_tests(self) -> bool:
        """Whether some Python test belongs to this package, and to none below it."""
        inner = {
            PurePosixPath(name).parent
            for name in self.files
            if name.rpartition("/")[2] in _PYTHON_FILES and not _NOT_A_PACKAGE.search(name)
        }
        return any(inner.isdisjoint(PurePosixPath(it).parents[:-1]) for it in self.python_tests)

    @cached_property
    def needs_pytest(self) -> bool:
        """Whether some test is written in a way that unittest would pass over in silence."""
        texts = self.read([self.prefix + name for name in self.python_tests])
        return any(map(_PYTEST_STYLE.search, texts.values()))

    def has(self, *names: str) -> bool:
        return not self.files.isdisjoint(names)

    def table(self, name: str, *keys: str) -> dict[str, object] | None:
        return read_table(name, self.texts.get(name, ""), *keys)


class ProjectChecks(NamedTuple):
    commands: tuple[str, ...]  # to be run in the project's working directory
    are_found: bool  # in its files, since the settings name none


def list_project_checks(config: Config, commit: str | None = None) -> ProjectChecks:
    """Return the checks that the settings name, or else those that are found. This blocks."""
    if (named := list_named_checks(config)) is not None:
        return ProjectChecks(named, are_found=False)
    return ProjectChecks(find_checks(config.project, commit), are_found=True)


def list_named_checks(config: Config) -> tuple[str, ...] | None:
    """Return the `checks` setting, if it is set. Each runs in the folder of its `neo.yaml`."""
    if (checks := config.settings.checks) is None:
        return None
    project, origin = config.project, config.origins.get(("checks",), "").rpartition(":")[0]
    folders = (it for it in project.folders if abbreviate(it / "neo.yaml") == origin)
    folder = next(folders, project.root)
    return tuple(_run_in(folder, project.cwd, check) for check in checks)


def find_checks(project: Project, commit: str | None = None) -> tuple[str, ...]:
    """Return the checks of a commit, or of the files as they are, to be run in `project.cwd`.

    In a subfolder, they are those of the packages that hold it and that it holds. This blocks.
    """
    cwd, packages = project.cwd, _list_packages(project.root, commit)
    found = [(each.path, command) for each in packages for command in _list_commands(each)]
    near = [it for it in found if it[0].is_relative_to(cwd) or cwd.is_relative_to(it[0])]
    return tuple(_run_in(folder, cwd, command) for folder, command in near or found)


def format_checks(checks: Sequence[str]) -> str:
    more = f", and {len(checks) - MAX_SHOWN:,} more" if checks[MAX_SHOWN:] else ""
    return ", ".join(f"`{check}`" for check in checks[:MAX_SHOWN]) + more


def _run_in(folder: Path, cwd: Path, command: str) -> str:
    path = os.path.relpath(folder, cwd)
    path = f"./{path}" if path.startswith("-") else path
    return command if folder == cwd else f"cd {shlex.quote(path)} && {command}"


def _read_files(root: Path, names: Sequence[str]) -> dict[str, str]:
    texts = {}
    for name in names:
        with suppress(UnreadableFile):
            texts[name] = read_text(root / name, MAX_MANIFEST_BYTES)
    return texts


def _list_packages(root: Path, commit: str | None) -> list[_Package]:
    if commit:
        names = Git(root).records("ls-tree", "-r", "--name-only", "--full-tree", commit)
        read = partial(read_committed, Git(root), commit)
    else:
        names, read = list_files(root), partial(_read_files, root)
    manifests = defaultdict[str, list[str]](list, {"": []})
    for folder, _, name in (each.rpartition("/") for each in names):
        is_near = name in _MANIFESTS and folder.count("/") < MAX_DEPTH and folder.isprintable()
        if is_near and not _NOT_A_PACKAGE.search(folder):
            manifests[f"{folder}/" if folder else ""].append(name)
    texts = read(
        [at + name for at, own in manifests.items() for name in own if name in _READ_FILES]
    )
    packages, names = dict[Path, _Package](), sorted(names)
    for at, own in sorted(manifests.items()):
        inside = names[bisect_left(names, at) : bisect_left(names, f"{at}{chr(sys.maxunicode)}")]
        files, path = frozenset(name.removeprefix(at) for name in inside), root / at
        parents = [packages[each] for each in path.parents if each in packages]
        own_texts = {name: texts.get(at + name, "") for name in own}
        packages[path] = _Package(path, files, own_texts, parents, read, at, bool(commit))
    return list(packages.values())


def _list_commands(package: _Package) -> list[str]:
    """List a package's checks, without those that a package above it runs for it.

    A Makefile's `test` is the project's own way to run its tests, so it comes before any other.
    """
    if _has_target(package, "test"):
        return ["make test", *(["make lint"] if _has_target(package, "lint") else [])]
    if any(_is_tested_by_make(package, parent) for parent in package.parents):
        return []
    finders = (_find_python, _find_node, _find_cargo, _find_go, _find_java)
    commands = [command for find in finders for command in find(package)]
    return commands or (["make check"] if _has_target(package, "check") else [])


def _expand_target(package: _Package, target: str) -> str:
    text = next((package.texts[name] for name in MAKEFILES if name in package.texts), "")
    return "\n".join(expand_targets(text, [target]).values())


def _has_target(package: _Package, target: str) -> bool:
    return bool(text := _expand_target(package, target)) and not _UNFIT.search(text)


def _is_tested_by_make(package: _Package, parent: _Package) -> bool:
    """Whether the parent's `make test` names the package, or is of the same kind of project."""
    if not _has_target(parent, "test"):
        return False
    folder = re.escape(package.path.relative_to(parent.path).parts[0])
    is_named = re.search(rf"\b{folder}\b", _expand_target(parent, "test"))
    return bool(is_named or (package.texts.keys() & parent.texts.keys()) - {*MAKEFILES, "go.mod"})


def _find_python(package: _Package) -> Iterator[str]:
    if package.parents and not package.has(*_PYTHON_FILES):
        return
    tests = package.python_tests
    if not package.has(*_PYTHON_FILES):  # Then only tests in the usual places show that it is one.
        tests = [name for name in tests if re.match(r"(tests?/)?[^/]+$", name)]
    if not tests:
        return
    # pytest at the top would collect the tests of the packages below, in the wrong environment.
    if any(it.has(*_PYTHON_FILES) and it.has_own_python_tests for it in package.parents):
        return
    if not package.parents and not package.has_own_python_tests:
        return
    python, tools = _find_interpreter(package)
    declared = "\n".join(package.texts.values())
    if "pytest" in tools or "pytest" in declared or package.has("conftest.py", "tests/conftest.py"):
        yield f"{python} -m pytest"
    elif package.has("manage.py"):
        yield f"{python} manage.py test --noinput"
    elif package.needs_pytest:
        yield f"{python} -m pytest"
    else:
        folder = next((it for it in ("tests", "test") if tests[0].startswith(f"{it}/")), "")
        start = f" -s {folder}" if folder and not package.has(f"{folder}/__init__.py") else ""
        yield f"{python} -m unittest discover{start}"
    has_ruff = package.table("pyproject.toml", "tool", "ruff") is not None
    if "ruff" in tools and (has_ruff or package.has("ruff.toml", ".ruff.toml")):
        yield f"{python} -m ruff check --no-fix"
    if "mypy" in tools and "files" in (package.table("pyproject.toml", "tool", "mypy") or {}):
        yield f"{python} -m mypy"


def _find_interpreter(package: _Package) -> tuple[str, set[str]]:
    """Return the command for the project's Python, and the tools that it is known to have."""
    tools = ("pytest", "ruff", "mypy")
    for each in (package, *package.parents):
        for folder in (each.path / ".venv", each.path / "venv"):
            if os.path.lexists(folder / "pyvenv.cfg"):
                # A clone may have another environment, or none. Any in these two leads its PATH.
                is_on_path = package.is_for_clone and (each is package or not each.parents)
                path = os.path.relpath(folder / "bin/python", package.path)
                python = "python3" if is_on_path else path
                return python, {it for it in tools if os.path.lexists(folder / "bin" / it)}
        for lock, runner in (("uv.lock", "uv run --frozen"), ("poetry.lock", "poetry run")):
            if each.has(lock):
                # As a requirement, in a list or as a key. A `[tool.ruff]` table installs nothing.
                text = each.texts.get("pyproject.toml", "")
                named = re.findall(
                    r"""(?m)(?:^|["'])(pytest|ruff|mypy)(?:["'\[]|\s*[=<>~])""", text
                )
                return f"{runner} python", set(named)
    return "python3", set()


def _find_node(package: _Package) -> Iterator[str]:
    for names in (("test", "test:ci", "test:unit"), ("lint",), ("typecheck", "type-check")):
        script = _find_script(package, names)
        is_run_above = any(_runs_workspaces(parent, names) for parent in package.parents)
        if script and not is_run_above:
            manager = _find_package_manager(package)
            is_short = script == "test" and manager != "bun"  # `bun test` is not the script.
            yield f"{manager} test" if is_short else f"{manager} run {script}"


def _expand_script(package: _Package, name: str) -> str:
    return "\n".join(expand_scripts(package.texts.get("package.json", ""), [name]).values())


def _find_script(package: _Package, names: Sequence[str]) -> str | None:
    texts = {name: _expand_script(package, name) for name in names}
    return next((name for name, text in texts.items() if text and not _UNFIT.search(text)), None)


def _runs_workspaces(package: _Package, names: Sequence[str]) -> bool:
    """Whether it is a workspace's root, with a script of its own for the whole."""
    is_root = package.has("pnpm-workspace.yaml") or "workspaces" in (
        package.table("package.json") or {}
    )
    return is_root and _find_script(package, names) is not None


def _find_package_manager(package: _Package) -> str:
    for each in (package, *package.parents):
        named = str((each.table("package.json") or {}).get("packageManager")).partition("@")[0]
        if named in _NODE_LOCK_FILES.values():
            return named
        if lock := next((name for name in _NODE_LOCK_FILES if each.has(name)), None):
            return _NODE_LOCK_FILES[lock]
    return "npm"


def _find_cargo(package: _Package) -> Iterator[str]:
    own, *above = (
        it.table("Cargo.toml", "workspace") is not None for it in (package, *package.parents)
    )
    if package.has("Cargo.toml") and (own or not any(above)):
        locked = " --locked" if package.has("Cargo.lock") else ""
        yield f"cargo test{' --workspace' if own else ''}{locked} --no-fail-fast"


def _find_go(package: _Package) -> Iterator[str]:
    if package.has("go.mod"):
        yield "go test -v ./..."  # Only with -v does it tell a skipped test from one that passed.


def _find_java(package: _Package) -> Iterator[str]:
    if any(parent.has("pom.xml", *_GRADLE_FILES) for parent in package.parents):
        return
    if package.has("pom.xml"):
        yield f"{'./mvnw' if package.has('mvnw') else 'mvn'} -B test"
    elif package.has(*_GRADLE_FILES):
        gradle = "./gradlew" if package.has("gradlew") else "gradle"
        yield f"{gradle} cleanTest test --no-daemon --no-build-cache"
