"""Turn a place, a grant and a command's needs into a policy."""

import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Place, real
from neo_tui.repo.git import Git, GitError
from neo_tui.safety.clone_place import ClonePlace
from neo_tui.safety.dotfiles import guarded_paths, home_in
from neo_tui.safety.needs import Needs
from neo_tui.safety.private_paths import credential_paths, own_folders
from neo_tui.safety.sandbox.policy import ROOT, Mode, Policy, mode_at
from neo_tui.safety.sandbox.scratch import Scratch
from neo_tui.safety.sandbox.survey import Found, secrets_in
from neo_tui.safety.sandbox.toolchains import links_to, toolchains

MAX_SECRET_FILES = 500  # Each is a mount, and a sandbox takes only so many.


class Plan(Struct, frozen=True):
    policy: Policy
    git_folders: tuple[Path, ...]
    unignored: tuple[Path, ...]  # hidden files on which `git add -A` would fail


def make_plan(
    place: Place, scratch: Scratch, found: Found, writes: bool, needs: Needs, locks_home: bool
) -> Plan:
    """With `locks_home`, nothing can be added to or removed from the home folder itself."""
    given = Mode.WRITE if writes else Mode.READ
    # A shut folder is hidden whole, since a command could open it and find nothing guarded.
    if place.root in found.shut or len(found.shut) > MAX_SECRET_FILES:
        remedy = shlex.join(["chmod", "-R", "u+rX", str(place.root)])
        raise NeoError(f"Folders' modes keep neo from guarding this workspace. Run `{remedy}`.")
    secrets, unignored = _secrets(place, found)
    hidden = [*_existing(own_folders()), *credential_paths(), *secrets, *found.shut]
    paths = dict.fromkeys(hidden, Mode.HIDDEN)
    paths[place.root] = Mode.READ if place.root in paths else given
    paths[scratch.cache] = Mode.WRITE
    if isinstance(place, ClonePlace) and place.is_sealed:
        return Plan(_sealed_policy(place, scratch, paths, needs), (), ())
    if isinstance(place, ClonePlace):
        paths = _around_clone(place) | paths | dict.fromkeys(_existing(needs.paths), given)
        return Plan(Policy(scratch.temp, paths, needs.hosts, needs.ports), (), ())
    if writes:
        paths |= _guarded(place.root, paths, locks_home)
    # A command can make links, so these must uncover nothing by where they lead.
    targets = {path: real(path) for path, _ in found.controls}
    inside = {name: path for name, path in targets.items() if path.is_relative_to(place.root)}
    gits = [place.common_dir, place.git_dir]
    gits += [path for name, path in inside.items() if name.name == ".git" and path.is_dir()]
    git_folders = [path for path in gits if path and mode_at(paths, path) is not Mode.HIDDEN]
    for path in (*inside.values(), *git_folders):
        if os.path.lexists(path) and mode_at(paths, path) is not Mode.HIDDEN:
            paths[path] = Mode.WRITE if needs.git and path in git_folders else Mode.READ
    paths |= dict.fromkeys(_existing(needs.paths), given)
    return Plan(
        Policy(scratch.temp, paths, needs.hosts, needs.ports),
        tuple(dict.fromkeys(git_folders)),
        tuple(path for path in unignored if paths.get(path) is Mode.HIDDEN),
    )


def _guarded(root: Path, paths: dict[Path, Mode], locks_home: bool) -> dict[Path, Mode]:
    """Return the exceptions to a writable workspace that keep dotfiles and programs as they are."""
    guarded = guarded_paths(root)
    modes: dict[Path, Mode] = {}
    if locks_home and (home := home_in(root)):
        # Landlock cannot make an exception inside a writable folder, so the rest is named instead.
        above = {folder for path in (home, *guarded) for folder in path.parents}
        way = [folder for folder in {home, *above} if folder.is_relative_to(root)]
        entries = [entry for folder in way for entry in folder.glob("*") if not entry.is_symlink()]
        modes = dict.fromkeys(entries, Mode.WRITE) | dict.fromkeys(way, Mode.READ)
    modes |= dict.fromkeys(guarded, Mode.READ)
    return {path: mode for path, mode in modes.items() if mode_at(paths, path) is Mode.WRITE}


def _sealed_policy(
    place: ClonePlace, scratch: Scratch, own: dict[Path, Mode], needs: Needs
) -> Policy:
    """Hide the whole disk, but for the toolchains, the paths in `own` and those that are needed."""
    around, tools = _around_clone(place), toolchains()
    resolved = {real(path): mode for path, mode in tools.items()}
    # A toolchain in the user's checkout, such as its `.venv`, is hidden with the rest of that.
    paths = {path: mode for path, mode in resolved.items() if not mode_at(around | own, path)}
    paths |= around | own | dict.fromkeys(_existing(needs.paths), Mode.READ) | {ROOT: Mode.HIDDEN}
    shown = [path for path, mode in tools.items() if mode is Mode.READ]
    return Policy(scratch.temp, paths, needs.hosts, needs.ports, links_to(shown))


def _around_clone(place: ClonePlace) -> dict[Path, Mode]:
    """With the user's checkout in view, an editable install would test that, and pass falsely."""
    home = real(Path.home())
    checkouts = [c for c in (place.source.root, place.repository) if not home.is_relative_to(c)]
    hidden = dict.fromkeys(_existing(checkouts), Mode.HIDDEN)
    return hidden | dict.fromkeys(_existing(place.borrowed), Mode.READ)


def _existing(paths: Iterable[Path]) -> list[Path]:
    return list(filter(os.path.exists, paths))


def _secrets(place: Place, found: Found) -> tuple[list[Path], list[Path]]:
    """The files to hide, and those among them that git neither tracks nor ignores.

    One that is just as git has it stays in view: git would show it anyway, and would take its
    absence for a change.
    """
    around = [path for each in {Path.home(), *place.root.parents} for path in secrets_in(each)]
    named = (*found.secrets, *around)
    files = [real(path) for path in named if os.path.isfile(path)]  # noqa: PTH113
    stamps = []
    for path in files[: MAX_SECRET_FILES * 4]:
        with suppress(OSError):
            if place.git_dir and path.is_relative_to(place.root):
                stamps.append((path, path.stat().st_ctime_ns))
    tags = _git_tags(place.root, tuple(stamps)) if stamps else {}
    hidden = [path for path in files if tags.get(path) != "H"][:MAX_SECRET_FILES]
    return hidden, [path for path in hidden if tags.get(path) == "?"]


@lru_cache(maxsize=4)
def _git_tags(root: Path, stamps: tuple[tuple[Path, int], ...]) -> dict[Path, str]:
    """`H` for tracked and unchanged, `?` for untracked and not ignored."""
    names = [f":(literal){path.relative_to(root)}" for path, _ in stamps]
    kinds = ("--cached", "--modified", "--others", "--exclude-standard")
    try:
        records = Git(root).records("ls-files", "-v", *kinds, "--", *names)
    except GitError:
        return {}
    return {root / record[2:]: record[0] for record in records}  # A change is listed last.
