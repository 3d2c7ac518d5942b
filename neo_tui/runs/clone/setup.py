"""Work out the commands that install a commit's dependencies, from its lock files and manifests."""

import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Any, NamedTuple

from neo_tui.repo.git import Git

# Never the run's work, even where the project has forgotten to ignore them.
SETUP_OUTPUT_PATTERNS = (".venv/", "node_modules/", "__pycache__/", "*.egg-info/", ".bundle/gems/")

# A manifest below one of these is sample data or someone else's code, and no part of the build.
NOT_BUILT = re.compile(
    r"(?:^|/)(?:\.[^/]+|[^/]*\{\{[^/]*|_*(?:examples?|samples?|demos?|docs?|templates?|tests?"
    r"|testdata|fixtures?|benchmarks?|fuzz|vendor|third[_-]party|node_modules)_*)(?:/|$)"
)
# The extras, groups and requirements files that hold what a project is checked with.
_FOR_CHECKS = re.compile(r"dev(el(op(ment)?)?)?|test(s|ing)?|lint(ing)?|typing")
_REQUIREMENTS = re.compile(r"requirements(?:[-_/](\w+))?\.txt|(\w+)[-_]requirements\.txt")
_MANIFEST = re.compile(
    r"(.*?)/?(?<![^/])(?:pyproject\.toml|setup\.py|package\.json|Cargo\.toml|go\.mod|pom\.xml"
    rf"|(?:build|settings)\.gradle(?:\.kts)?|Gemfile|{_REQUIREMENTS.pattern})",
    re.DOTALL,
)


class SetupStep(NamedTuple):
    folder: str  # "" for the top of the repository
    tool: str
    install: str  # to be run in `folder`
    target: str = ""  # the folder that it fills, if not only a cache
    is_locked: bool = False  # it has its own list of packages, and so is no member of a workspace
    refresh: str = ""  # what is left to run in `folder` where the user's `target` is overlaid

    @property
    def command(self) -> str:
        """The command, as it is run from the top of the repository."""
        folder = shlex.quote(f"./{self.folder}")
        return f"cd {folder} && {{ {self.install}; }}" if self.folder else self.install


class CommitFolder(NamedTuple):
    """A folder as a commit has it. Git is asked, since the clone may be on another machine."""

    git: Git
    blobs: dict[str, str]  # of the whole commit, by path
    path: str = ""

    @classmethod
    def top(cls, git: Git, commit: str) -> "CommitFolder":
        # Not with pathspecs, which take git several times as long as listing every name.
        entries = (each.split("\t", 1) for each in git.records("ls-tree", "-r", commit))
        return cls(git, {name: it.rpartition(" ")[2] for it, name in entries if " blob " in it})

    def has(self, *names: str) -> bool:
        return any(posixpath.join(self.path, name) in self.blobs for name in names)

    def names(self) -> Iterator[str]:
        """Yield the files in this folder and below it."""
        prefix = posixpath.join(self.path, "")
        return (name.removeprefix(prefix) for name in self.blobs if name.startswith(prefix))

    def read(self, name: str) -> str:
        blob = self.blobs.get(posixpath.join(self.path, name))
        return self.git.run("cat-file", "blob", blob).decode("utf-8-sig", "replace") if blob else ""

    def parse(self, name: str) -> object:
        """Return a JSON or TOML file's data, or None. The package manager names any fault."""
        with suppress(ValueError, RecursionError):
            return (json.loads if name.endswith(".json") else tomllib.loads)(self.read(name))
        return None


def find_setup_steps(top: CommitFolder, subfolder: str = ".") -> list[SetupStep]:
    """Return a step for each project in a commit, outermost first.

    A project among examples or test data counts only if the run is started in it, at `subfolder`.
    """
    hints = (".toml", ".py", ".json", ".mod", ".xml", ".gradle", ".kts", ".txt", "Gemfile")
    matches = (_MANIFEST.fullmatch(name) for name in top.blobs if name.endswith(hints))
    steps: list[SetupStep] = []
    covered: dict[Callable[[CommitFolder], SetupStep | None], list[str]] = {}
    for path in sorted({match[1] for match in matches if match}):
        if NOT_BUILT.search(path) and not PurePath(subfolder).is_relative_to(path):
            continue
        for find_step in (_python, _node, _cargo, _go, _maven, _gradle, _bundler):
            outer = covered.setdefault(find_step, [])
            step = find_step(top._replace(path=path))
            if step and (step.is_locked or not any(map(PurePath(path).is_relative_to, outer))):
                steps.append(step)
                outer.append(path)
    return steps


def _python(folder: CommitFolder) -> SetupStep | None:
    """Each command makes `.venv`, and ignores an environment that was active at dispatch."""
    data = folder.parse("pyproject.toml")
    extras = _for_checks(_table(data, "project", "optional-dependencies"))
    groups = _for_checks(_table(data, "dependency-groups"))
    poetry = _table(data, "tool", "poetry")
    if folder.has("uv.lock") or (_table(data, "tool", "uv") and _table(data, "project")):
        is_locked = folder.has("uv.lock")
        sync = f"UV_PROJECT_ENVIRONMENT=.venv uv sync{' --frozen' * is_locked}"
        install = _offline_first(f"{sync}{_each('--extra', extras)}{_each('--group', groups)}")
        # A clone's files are newer, so the first `uv run` would build the project, online. The
        # user's own uv does it, since one in `.venv` may be too old or new for their cache.
        refresh = f"PATH=${{PATH##*venv/bin:}} {sync} --inexact --offline"
        return SetupStep(folder.path, "uv", install, ".venv", is_locked, refresh)
    if folder.has("poetry.lock") or poetry:
        extras += _for_checks(_table(poetry, "extras"))
        groups += _for_checks(_table(poetry, "group"))
        install = (
            "env -u VIRTUAL_ENV -u CONDA_PREFIX POETRY_VIRTUALENVS_CREATE=true "
            "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction"
            f"{_each('--extras', extras)}{_each('--with', groups)}"
        )
        # Many applications have no package for Poetry to install.
        install = f"{install} || {install} --no-root"
        return SetupStep(folder.path, "poetry", install, ".venv", folder.has("poetry.lock"))
    return _pip(folder, data, extras, groups)


def _pip(
    folder: CommitFolder, data: object, extras: list[str], groups: list[str]
) -> SetupStep | None:
    files = [
        match[0]
        for match in map(_REQUIREMENTS.fullmatch, folder.names())
        if match
        and ((kind := match[1] or match[2]) in (None, "base") or _FOR_CHECKS.fullmatch(kind))
    ]
    wanted = [word for name in files for word in ("-r", name)]
    if folder.has("setup.py") or _table(data, "build-system"):
        if folder.has("setup.py"):  # Only running it would list its extras. Pip skips unknown ones.
            extras = extras or ["dev", "test", "tests", "testing"]
        wanted += ["-e", f".[{','.join(extras)}]" if extras else "."]
    else:  # It may be an application, which cannot be installed itself.
        optional = _table(data, "project", "optional-dependencies")
        wanted += _list_requirements(_table(data, "project"), ["dependencies"])
        wanted += _list_requirements(optional, extras)
    wanted += _list_requirements(_table(data, "dependency-groups"), groups)
    if not wanted:
        return None
    # People often have pytest from elsewhere, where it would not see these packages.
    if any(fnmatchcase(posixpath.basename(name), "test_*.py") for name in folder.names()):
        wanted.append("pytest")
    install = f"python3 -m venv .venv && .venv/bin/python -m pip install {shlex.join(wanted)}"
    return SetupStep(folder.path, "pip", install, ".venv", bool(files))


def _list_requirements(lists: dict[str, Any], names: list[str]) -> list[str]:
    """Return the requirements in the named lists, and in the groups that they include."""
    requirements, names = [], list(names)
    for name in names:  # The list grows as it is read.
        for item in items if isinstance(items := lists.get(name), list) else ():
            if isinstance(item, str) and not item.startswith("-"):
                requirements.append(item)
            elif isinstance(other := _table(item).get("include-group"), str) and other not in names:
                names.append(other)
    return requirements


def _node(folder: CommitFolder) -> SetupStep | None:
    if not folder.has("package.json"):
        return None
    package = _table(folder.parse("package.json"))
    is_workspace = "workspaces" in package or folder.has("pnpm-workspace.yaml")
    if not (is_workspace or any(package[key] for key in package if key.endswith("ependencies"))):
        return None
    is_new_yarn = "\n__metadata:" in folder.read("yarn.lock")
    locked = {
        "pnpm-lock.yaml": "pnpm install --frozen-lockfile --prefer-offline",
        "yarn.lock": "yarn install "
        + ("--immutable" if is_new_yarn else "--frozen-lockfile --prefer-offline"),
        "bun.lock": "bun install --frozen-lockfile",
        "bun.lockb": "bun install --frozen-lockfile",
        "package-lock.json": "npm ci --prefer-offline",
        "npm-shrinkwrap.json": "npm ci --prefer-offline",
    }
    unlocked = {
        "pnpm": "pnpm install --no-lockfile",
        "yarn": "yarn install",
        "bun": "bun install --no-save",
        "npm": _offline_first("npm install --no-package-lock"),
    }
    named = str(package.get("packageManager")).partition("@")[0]
    named = "pnpm" if folder.has("pnpm-workspace.yaml") else named
    found = [command for name, command in locked.items() if folder.has(name)]
    # A project that has changed its package manager may still have the old lock file.
    found.sort(key=lambda command: not command.startswith(f"{named} "))
    install = found[0] if found else unlocked.get(named, unlocked["npm"])
    return SetupStep(folder.path, install.split()[0], install, "node_modules", bool(found))


def _cargo(folder: CommitFolder) -> SetupStep | None:
    if not folder.has("Cargo.toml"):
        return None
    # With no target it fetches every platform's crates, which no warm cache has.
    fetch = """cargo fetch --target "$(rustc -vV | sed -n 's/^host: //p')\""""
    return SetupStep(
        folder.path, "cargo", _offline_first(fetch), is_locked=folder.has("Cargo.lock")
    )


def _go(folder: CommitFolder) -> SetupStep | None:
    if not folder.has("go.sum") or folder.has("vendor/modules.txt"):
        return None
    return SetupStep(folder.path, "go", "go mod download", is_locked=True)


def _maven(folder: CommitFolder) -> SetupStep | None:
    if not folder.has("pom.xml"):
        return None
    # `dependency:go-offline` fails on modules that depend on each other. With `-DskipTests`,
    # Surefire would not fetch its runner, so it is asked for a test method that no class has.
    options = (
        "--batch-mode --quiet -Dmaven.compiler.failOnError=false '-Dtest=*#noSuchTest' "
        "-DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false -Dmaven.test.failure.ignore"
    )
    return SetupStep(folder.path, "maven", f"{_wrapper(folder, 'mvnw', 'mvn')} {options} test")


def _gradle(folder: CommitFolder) -> SetupStep | None:
    scripts = ("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
    if not folder.has(*scripts):
        return None
    install = f"{_wrapper(folder, 'gradlew', 'gradle')} --no-daemon --quiet testClasses"
    return SetupStep(folder.path, "gradle", install)


def _bundler(folder: CommitFolder) -> SetupStep | None:
    if not folder.has("Gemfile.lock"):
        return None
    install = "bundle config set --local path .bundle/gems && bundle install"
    return SetupStep(folder.path, "bundler", install, is_locked=True)


def _offline_first(command: str) -> str:
    """Try the cache alone first. Online, these tools ask the registry about what they have."""
    return f"{command} --offline 2>/dev/null || {command}"


def _wrapper(folder: CommitFolder, wrapper: str, program: str) -> str:
    return f"./{wrapper}" if folder.has(wrapper) else program


def _table(data: object, *keys: str) -> dict[str, Any]:
    """Return the table at these keys, or an empty one if the data has another shape."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _for_checks(table: dict[str, Any]) -> list[str]:
    return list(filter(_FOR_CHECKS.fullmatch, table))


def _each(option: str, values: list[str]) -> str:
    return "".join(f" {option} {value}" for value in values)
