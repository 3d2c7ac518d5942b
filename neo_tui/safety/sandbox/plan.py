"""Build the sandbox policy for a command from its project, its write access and its needs."""

import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Project, real_path
from neo_tui.masking.scanner import ScanResult, secret_files_in
from neo_tui.repo.git import Git, GitError
from neo_tui.safety.clone_project import CloneProject
from neo_tui.safety.needs import Needs
from neo_tui.safety.protected_paths import (
    credential_paths,
    guarded_paths,
    home_in_workspace,
    neo_folders,
)
from neo_tui.safety.sandbox.environment import ScratchFolders
from neo_tui.safety.sandbox.policy import ROOT, PathMode, SandboxPolicy, mode_at
from neo_tui.safety.sandbox.toolchains import symlinks_leading_to, toolchain_paths

MAX_SECRET_FILES = 500  # Each is a mount, and a sandbox takes only so many.


class SandboxPlan(Struct, frozen=True):
    policy: SandboxPolicy
    git_folders: tuple[Path, ...]
    unignored: tuple[Path, ...]  # hidden files on which `git add -A` would fail


def make_plan(
    project: Project,
    scratch: ScratchFolders,
    found: ScanResult,
    writes: bool,
    needs: Needs,
    locks_home: bool,
) -> SandboxPlan:
    """Plan a command's sandbox. `locks_home` forbids adding or removing entries of `~` itself."""
    given = PathMode.WRITE if writes else PathMode.READ
    # An inaccessible folder is hidden whole, or a command could chmod it and reach unguarded files.
    if project.root in found.inaccessible or len(found.inaccessible) > MAX_SECRET_FILES:
        remedy = shlex.join(["chmod", "-R", "u+rX", str(project.root)])
        raise NeoError(f"Folders' modes keep neo from guarding this workspace. Run `{remedy}`.")
    secrets, unignored = _secret_files_to_hide(project, found)
    hidden = [*_existing(neo_folders()), *credential_paths(), *secrets, *found.inaccessible]
    paths = dict.fromkeys(hidden, PathMode.HIDDEN)
    paths[project.root] = PathMode.READ if project.root in paths else given
    paths[scratch.cache] = PathMode.WRITE
    if isinstance(project, CloneProject) and project.is_sealed:
        return SandboxPlan(_sealed_policy(project, scratch, paths, needs), (), ())
    if isinstance(project, CloneProject):
        paths = _modes_around_clone(project) | paths | dict.fromkeys(_existing(needs.paths), given)
        return SandboxPlan(SandboxPolicy(scratch.temp, paths, needs.hosts, needs.ports), (), ())
    if writes:
        paths |= _guarded_modes(project.root, paths, locks_home)
    # A command can make links, so these must uncover nothing by where they lead.
    targets = {path: real_path(path) for path, _ in found.controls}
    inside = {name: path for name, path in targets.items() if path.is_relative_to(project.root)}
    gits = [project.common_dir, project.git_dir]
    gits += [path for name, path in inside.items() if name.name == ".git" and path.is_dir()]
    git_folders = [path for path in gits if path and mode_at(paths, path) is not PathMode.HIDDEN]
    for path in (*inside.values(), *git_folders):
        if os.path.lexists(path) and mode_at(paths, path) is not PathMode.HIDDEN:
            paths[path] = PathMode.WRITE if needs.git and path in git_folders else PathMode.READ
    paths |= dict.fromkeys(_existing(needs.paths), given)
    return SandboxPlan(
        SandboxPolicy(scratch.temp, paths, needs.hosts, needs.ports),
        tuple(dict.fromkeys(git_folders)),
        tuple(path for path in unignored if paths.get(path) is PathMode.HIDDEN),
    )


def _guarded_modes(
    root: Path, paths: dict[Path, PathMode], locks_home: bool
) -> dict[Path, PathMode]:
    """Return the exceptions to a writable workspace that keep dotfiles and programs as they are."""
    guarded = guarded_paths(root)
    modes: dict[Path, PathMode] = {}
    if locks_home and (home := home_in_workspace(root)):
        # Landlock cannot make an exception inside a writable folder, so the rest is named instead.
        above = {folder for path in (home, *guarded) for folder in path.parents}
        way = [folder for folder in {home, *above} if folder.is_relative_to(root)]
        entries = [entry for folder in way for entry in folder.glob("*") if not entry.is_symlink()]
        modes = dict.fromkeys(entries, PathMode.WRITE) | dict.fromkeys(way, PathMode.READ)
    modes |= dict.fromkeys(guarded, PathMode.READ)
    return {path: mode for path, mode in modes.items() if mode_at(paths, path) is PathMode.WRITE}


def _sealed_policy(
    project: CloneProject, scratch: ScratchFolders, own: dict[Path, PathMode], needs: Needs
) -> SandboxPolicy:
    """Hide the whole disk, but for the toolchains, the paths in `own` and those that are needed."""
    around, tools = _modes_around_clone(project), toolchain_paths()
    resolved = {real_path(path): mode for path, mode in tools.items()}
    # A toolchain in the user's checkout, such as its `.venv`, is hidden with the rest of that.
    paths = {path: mode for path, mode in resolved.items() if not mode_at(around | own, path)}
    paths |= (
        around
        | own
        | dict.fromkeys(_existing(needs.paths), PathMode.READ)
        | {ROOT: PathMode.HIDDEN}
    )
    shown = [path for path, mode in tools.items() if mode is PathMode.READ]
    return SandboxPolicy(scratch.temp, paths, needs.hosts, needs.ports, symlinks_leading_to(shown))


def _modes_around_clone(project: CloneProject) -> dict[Path, PathMode]:
    """Hide the user's checkout, or an editable install would test it instead of the clone."""
    home = real_path(Path.home())
    checkouts = [c for c in (project.source.root, project.repository) if not home.is_relative_to(c)]
    hidden = dict.fromkeys(_existing(checkouts), PathMode.HIDDEN)
    return hidden | dict.fromkeys(_existing(project.borrowed), PathMode.READ)


def _existing(paths: Iterable[Path]) -> list[Path]:
    return list(filter(os.path.exists, paths))


def _secret_files_to_hide(project: Project, found: ScanResult) -> tuple[list[Path], list[Path]]:
    """Return the files to hide, and those among them that git neither tracks nor ignores.

    A tracked, unchanged file stays visible: git would show it anyway, and would take its absence
    for a change.
    """
    around = [
        path for each in {Path.home(), *project.root.parents} for path in secret_files_in(each)
    ]
    named = (*found.secrets, *around)
    files = [real_path(path) for path in named if os.path.isfile(path)]  # noqa: PTH113
    stamps = []
    for path in files[: MAX_SECRET_FILES * 4]:
        with suppress(OSError):
            if project.git_dir and path.is_relative_to(project.root):
                stamps.append((path, path.stat().st_ctime_ns))
    tags = _git_tags(project.root, tuple(stamps)) if stamps else {}
    hidden = [path for path in files if tags.get(path) != "H"][:MAX_SECRET_FILES]
    return hidden, [path for path in hidden if tags.get(path) == "?"]


@lru_cache(maxsize=4)
def _git_tags(root: Path, stamps: tuple[tuple[Path, int], ...]) -> dict[Path, str]:
    """Return git's tag for each file: `H` if tracked and unchanged, `?` if new and not ignored."""
    names = [f":(literal){path.relative_to(root)}" for path, _ in stamps]
    kinds = ("--cached", "--modified", "--others", "--exclude-standard")
    try:
        records = Git(root).records("ls-files", "-v", *kinds, "--", *names)
    except GitError:
        return {}
    return {root / record[2:]: record[0] for record in records}  # A change is listed last.
