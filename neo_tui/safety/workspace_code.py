"""Find the code in the workspace that a command would run, and tell whether it has changed.

Any sandboxed command can write that code, so a rule alone must not let it out of the sandbox.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from msgspec import Struct

from neo_tui.config.paths import Place, real
from neo_tui.config.programs import find_program
from neo_tui.config.text_files import Unusable, read_text
from neo_tui.repo.git import Git, GitError
from neo_tui.repo.git_config import CONNECTING, ON_FILES, GitConfig
from neo_tui.safety.clone_place import ClonePlace
from neo_tui.safety.git_command import GitCommand, git_commands
from neo_tui.safety.launches import launches, launches_of, program
from neo_tui.safety.read_only import changes_nothing
from neo_tui.safety.shell import MAX_BYTES, UNKNOWN, Command, Word, parse, texts

MAX_ENTRIES = 300_000  # A workspace with more counts as changed, since nobody would wait.

# These take files only as data. Any program that is not listed may run anything in the workspace.
_RUNS_NO_FILES = re.compile(
    r"\[|:|aws|basename|cat|cd|chmod|command|cp|curl|cut|date|dirname|echo|exit|false|grep|head"
    r"|kubectl|ln|ls|mkdir|mv|ping|printf|read|return|rm|rmdir|rsync|scp|set|sleep|ssh|tail|test"
    r"|time|timeout|touch|tr|true|wc|wget|which"
)
_CONTAINERS = ("docker", "docker-compose", "podman")
_CONTAINER_FILE = re.compile(r"(?i).*compose.*\.ya?ml|.*(docker|container)file.*|docker-bake\..*")
_MANIFESTS = {
    "make": "GNUmakefile makefile Makefile",
    "just": "justfile Justfile .justfile",
    "rake": "Rakefile",
    **dict.fromkeys(("bun", "npm", "pnpm", "yarn"), "package.json .npmrc"),
}
_HOOK_MANAGERS = (".pre-commit-config.yaml", "*lefthook*", ".overcommit.yml", ".lintstagedrc*")
_REF_HOOKS = "reference-transaction|pre-auto-gc"
_HOOKS = {
    "push": f"pre-push|{_REF_HOOKS}",
    **dict.fromkeys(("branch", "fetch", "ls-remote", "remote", "tag"), _REF_HOOKS),
    **dict.fromkeys(("add", "mv", "rm", "status", "diff"), "post-index-change"),
    **dict.fromkeys(("checkout", "switch"), f"post-checkout|post-index-change|{_REF_HOOKS}"),
}
_OTHER_HOOKS = rf"(?!pre-push)(pre|post|prepare|commit|applypatch)-[a-z-]+|{_REF_HOOKS}"
_CHECKS_OUT = ("am", "checkout", "cherry-pick", "merge", "pull", "rebase", "reset", "switch")
_WITHOUT_FILES = ("push", "fetch", "ls-remote", "remote", "branch")
# What `gh` has git do. Its other commands only ask git for the remotes and the branch.
_GH_RUNS: dict[Sequence[str], Sequence[str]] = {
    ("pr", "create"): ("status", "push"),
    ("repo", "create"): ("push",),
    **dict.fromkeys([("pr", "checkout"), ("pr", "merge"), ("pr", "close")], ("pull",)),
    **dict.fromkeys([("repo", "sync"), ("issue", "develop")], ("pull",)),
}


class Code(Struct, frozen=True):
    files: frozenset[Path] = frozenset()  # that the command is known to run or obey
    anything: bool = False  # it may go on to run any other file of the workspace

    def __bool__(self) -> bool:
        return bool(self.files) or self.anything

    @classmethod
    def join(cls, parts: Iterable["Code"]) -> "Code":
        parts = list(parts)
        files = frozenset(file for part in parts for file in part.files)
        return cls(files, any(part.anything for part in parts))


class WorkspaceCode:
    def __init__(self, place: Place, config: GitConfig) -> None:
        self._place, self._config = place, config

    def run_by(self, command: Command) -> Code:
        started = launches_of(command)
        code = Code.join(map(self._run_by_program, started))
        if not code.anything:  # Then the command gets a PATH that leaves out the workspace.
            return code
        on_path = filter(None, (shutil.which(each[0].text) for each in started))
        return Code(code.files | self._files_among(on_path), anything=True)

    def changed(self, code: Code, since: int) -> Iterator[Path]:
        """Yield the code's files that have changed since a time, in nanoseconds.

        It goes by ctime, which no command can set back. A rename changes only the ctime of what
        was renamed, so the folders on the way to a file count too. Guarded files do not: each
        chat's checkpoints link those in `.git`, which changes their ctime.
        """
        root = self._place.root
        files = sorted({way for file in code.files for way in (file, real(file))})
        folders = {up for file in files for up in file.parents if root in up.parents}
        watched = map(str, filter(self._is_writable, [*files, *sorted(folders)]))
        everything = self._everything() if code.anything else iter(())
        for path in chain(watched, islice(everything, MAX_ENTRIES)):
            with suppress(OSError):
                if os.lstat(path).st_ctime_ns >= since:
                    yield Path(path)
        yield from map(Path, islice(everything, 1))

    def _everything(self) -> Iterator[str]:
        """Ignored files are included: `node_modules` and `.venv` are code like any other."""
        for folder, folders, files in os.walk(self._place.root):
            if ".git" in folders and not self._is_writable(Path(folder, ".git")):
                folders.remove(".git")
            yield from (f"{folder}/{name}" for name in (*files, *folders))

    def _run_by_program(self, command: Command) -> Code:
        name = program(command)
        if self._is_own_program(command[0].text):
            return self._run_by_any_program(command)
        if name == "git":
            return Code.join(map(self._run_by_git, git_commands(command, self._config)))
        if name == "gh":
            subcommands = _GH_RUNS.get(texts(command[1:3]), ())
            return Code.join(self._run_by_git(GitCommand((), it, ())) for it in subcommands)
        if name in _CONTAINERS:
            return self._read_by_docker(command)
        if changes_nothing(command) or _RUNS_NO_FILES.fullmatch(name):
            return Code()
        return self._run_by_any_program(command)

    def _run_by_any_program(self, command: Command) -> Code:
        names = [*texts(command), *_MANIFESTS.get(program(command), "").split()]
        return Code(self._files_among(names), anything=True)

    def _is_own_program(self, name: str) -> bool:
        """Whether the name is a path into the workspace, or a program that only it has."""
        if "/" in name:
            return self._is_writable(self._place.cwd / name)
        return not find_program(name) and bool(shutil.which(name))

    def _read_by_docker(self, command: Command) -> Code:
        """These files decide what a container gets of the machine. The container holds the rest."""
        words = texts(command)
        if program(command) != "docker-compose" and not {"compose", "build", "buildx"} & {*words}:
            return Code()
        names = [word.rpartition("=")[2] for word in words]
        files = self._files_among(names)
        named = filter(os.path.isdir, (self._place.cwd / name for name in names))
        folders = {*self._place.folders, *named, *(file.parent for file in files)}
        for path in filter(self._is_writable, (path for it in folders for path in it.glob("*"))):
            if path.name == ".env" or _CONTAINER_FILE.fullmatch(path.name):
                files |= {path}
        refers_to_more = re.compile(r"(?m)\b(include|extends|provider)\b[\"']?\s*:|COMPOSE_FILE")
        return Code(files, any(refers_to_more.search(_text_of(file) or "") for file in files))

    def _run_by_git(self, git: GitCommand) -> Code:
        # A clone's config and hooks are the run's own work, and so may another folder's be.
        if git.options or self._is_in_planted_repository():
            return Code(anything=True)
        if git.is_script or self._is_own_program(f"git-{git.subcommand}"):
            return Code(anything=True)
        included = [each.file for each in self._config.settings if each.file]
        programs = self._config.paths_in(CONNECTING) + self._planted_submodules()
        if git.subcommand not in _WITHOUT_FILES:
            programs += self._config.paths_in(ON_FILES)
        programs = list(filter(self._is_writable, programs))
        files = frozenset([*filter(self._is_writable, included), *programs])
        return Code.join([Code(files, anything=bool(programs)), self._run_by_hooks(git)])

    def _run_by_hooks(self, git: GitCommand) -> Code:
        only_reads = changes_nothing((Word("git"), Word(git.subcommand), *git.arguments))
        if only_reads and git.subcommand not in _HOOKS:
            return Code()
        events = re.compile(_HOOKS.get(git.subcommand, _OTHER_HOOKS))
        folder = self._hooks_folder()
        hooks = [path for path in folder.glob("*") if events.fullmatch(path.name)]
        parts = [self._run_by_hook(hook) for hook in hooks if os.access(hook, os.X_OK)]
        if git.subcommand in _CHECKS_OUT and self._is_writable(folder):
            parts.append(Code(anything=True))  # It may bring the very hook that it then runs.
        for key, value, _ in self._config.settings:
            if re.fullmatch(r"hook\..+\.event", key) and events.fullmatch(value):
                parts.append(Code(anything=True))
        if any(part.anything for part in parts):
            managers = (path for name in _HOOK_MANAGERS for path in self._place.root.glob(name))
            parts.append(Code(frozenset(managers)))
        return Code.join(parts)

    def _hooks_folder(self) -> Path:
        if folder := self._config.get("core.hookspath"):
            return self._place.root / os.path.expanduser(folder)  # noqa: PTH111
        return (self._place.common_dir or self._place.root / ".git") / "hooks"

    def _run_by_hook(self, hook: Path) -> Code:
        files, script = [hook], hook
        # Husky installs a stub for every hook, which runs the script of its name if there is one.
        if hook.parent.name == "_" and (runner := hook.with_name("h")).exists():
            files.append(runner)
            if not (script := hook.parent.parent / hook.name).exists():
                return Code(frozenset(files))
            files += [script, self._place.root / "node_modules/.bin"]
        commands = _commands_of(script)
        if commands is not None and all(map(_runs_no_files, commands)):
            return Code(frozenset(filter(self._is_writable, files)))
        named = self._files_among(word.text for command in commands or () for word in command)
        return Code(named.union(files), anything=True)

    def _is_in_planted_repository(self) -> bool:
        """Git takes any folder with a HEAD for a repository, and runs what its config names."""
        place = self._place
        names = [folder / name for folder in place.folders for name in ("HEAD", ".git")]
        if place.git_dir:
            names = names[2:]
        return isinstance(place, ClonePlace) or any(map(os.path.lexists, names))

    def _planted_submodules(self) -> list[Path]:
        """Git obeys the config of each repository in its index, even one that a command made."""
        records: list[str] = []
        with suppress(GitError):
            records = Git(self._place.root).records("ls-files", "--stage")
        names = (record.partition("\t")[2] for record in records if record.startswith("160000"))
        folders = [self._place.root / name for name in names]
        inner = (Place.at(folder) for folder in folders if os.path.lexists(folder / ".git"))
        return [each.common_dir / "config" for each in inner if each.common_dir]

    def _files_among(self, names: Iterable[str]) -> frozenset[Path]:
        paths = {folder / name for name in names for folder in (self._place.cwd, self._place.root)}
        return frozenset(filter(self._is_writable, filter(os.path.isfile, paths)))

    def _is_writable(self, path: Path) -> bool:
        """Whether a sandboxed command could have written the file, or a link that leads to it."""
        place = self._place
        guarded = None if isinstance(place, ClonePlace) else place.common_dir
        return any(
            way.is_relative_to(place.root) and not (guarded and way.is_relative_to(guarded))
            for way in (Path(os.path.normpath(path)), real(path))
        )


def _commands_of(script: Path) -> list[Command] | None:
    """Return all that a shell script may start, or None if the file is not a shell script."""
    text = _text_of(script)
    if text is None or (text.startswith("#!") and not re.match(r"#!.*\b(ba|da)?sh\b", text)):
        return None
    return [*launches(parse(text)), *([UNKNOWN] if "PATH=" in text else [])]


def _runs_no_files(command: Command) -> bool:
    words = texts(command)
    if words[0] == "git":
        return words[1:2] in (("lfs",), ("rev-parse",), ("rev-list",), ("symbolic-ref",))
    return bool(_RUNS_NO_FILES.fullmatch(words[0]))


def _text_of(file: Path) -> str | None:
    try:
        return read_text(file, MAX_BYTES)
    except Unusable:
        return None
