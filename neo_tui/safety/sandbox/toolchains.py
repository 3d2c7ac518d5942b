"""Find the system folders and the toolchains, which are all that a sealed run sees of the disk."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from neo_tui.config.paths import real_path
from neo_tui.masking.scanner import secret_files_in
from neo_tui.safety.sandbox.environment import cached_program_variables
from neo_tui.safety.sandbox.policy import PathMode

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc"),
    *("/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm"),
    *("/nix/store", "/gnu/store", "/snap"),
    # On macOS. The rest of /System/Volumes is another way to the whole disk.
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes"),
    *("/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java"),
    *("/Applications/Xcode.app", "/var/select", "/var/db/xcode_select_link", "/var/db/timezone"),
)
# Projects and databases that are kept inside a system folder.
_DATA = ("/usr/src", "/usr/home", "/usr/local/src", "/usr/local/var", "/opt/homebrew/var")
# What version managers keep apart from their programs.
_IN_HOME = (".rustup", ".local/share/uv/python", ".tool-versions")
_VARIABLES = (
    *("RUSTUP_HOME", "UV_PYTHON_INSTALL_DIR", "JAVA_HOME", "GOROOT", "DOTNET_ROOT"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT"),
)
# A `bin` folder that has one of these needs the folders beside it.
_INTERPRETERS = (
    *("python", "python3", "conda", "node", "volta", "ruby", "perl", "php", "lua", "R", "julia"),
    *("go", "rustc", "gcc", "clang", "swift", "java", "mvn", "gradle", "kotlinc", "scala"),
    *("ghc", "ghcup", "ocaml", "erl", "elixir", "dart", "cmake"),
)


def toolchain_paths() -> dict[Path, PathMode]:
    """Return the paths to show, with their symlinks unresolved, and those to hide inside them."""
    home = Path.home()
    named = [*filter(None, map(os.getenv, _VARIABLES)), *cached_program_variables().values()]
    extras = (*map(Path, named), *(home / name for name in _IN_HOME))
    return _find_toolchains(tuple(map(Path, os.get_exec_path())), extras, real_path(home))


@lru_cache(maxsize=1)
def _find_toolchains(
    search: tuple[Path, ...], extras: tuple[Path, ...], home: Path
) -> dict[Path, PathMode]:
    shown = [*map(Path, _SYSTEM), *extras]
    hidden = [*map(Path, _DATA), *_private_files(Path("/etc"))]
    subfolders: list[Path] = []  # of a plain folder of programs, in which anything may be kept
    for folder in filter(Path.is_absolute, search):
        if not (needed := _required_paths(real_path(folder), real_path(folder), home)):
            continue
        entries = _entries(folder)
        if real_path(folder) in needed and folder not in extras:
            subfolders += [Path(each) for each in entries if each.is_dir(follow_symlinks=False)]
        hidden += secret_files_in(folder)
        shown += [folder, *needed]
        for link in (Path(each) for each in entries if each.is_symlink()):
            target = real_path(link)
            if not target.is_relative_to("/usr") and os.path.isfile(target):  # noqa: PTH113
                more = _required_paths(target, target.parent, home)
                shown += [link, *more] if more else []
    shown = [
        path for path in shown if path.is_absolute() and not home.is_relative_to(real_path(path))
    ]
    paths = dict.fromkeys(subfolders, PathMode.HIDDEN) | dict.fromkeys(shown, PathMode.READ)
    paths |= dict.fromkeys(hidden, PathMode.HIDDEN)
    return {path: mode for path, mode in paths.items() if os.access(path, os.F_OK)}


def _required_paths(programs: Path, folder: Path, home: Path) -> list[Path]:
    """Return the paths that the programs in `folder` need, or none if they belong to a project."""
    prefix = folder.parent
    is_manager = folder.name == "shims" or os.path.lexists(prefix / "Cellar")
    if is_manager or _is_installation(folder, home):
        return [prefix]
    above = [each for each in (folder, *folder.parents) if not home.is_relative_to(each)]
    if not above or any(os.path.lexists(each / ".git") for each in above):
        return []
    if packages := [each for each in above if each.name == "node_modules"]:
        return [packages[-1]]
    return [programs, prefix / "lib"] if prefix == home / ".local" else [programs]


def _is_installation(folder: Path, home: Path) -> bool:
    """Say whether this is the `bin` of a folder that holds one toolchain and nothing else."""
    prefix = folder.parent
    is_shared = prefix.name in (".local", ".cargo") or home.is_relative_to(prefix)
    if folder.name != "bin" or is_shared or os.path.lexists(prefix / ".git"):
        return False
    programs = filter(os.path.exists, (folder / name for name in _INTERPRETERS))
    is_venv = os.path.lexists(prefix / "pyvenv.cfg")
    return is_venv or any(real_path(program).is_relative_to(prefix) for program in programs)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return list(entries)
    return []


def _private_files(top: Path) -> Iterator[Path]:
    """Yield what this user can read below a folder and others cannot, such as root's keys."""
    for entry in _entries(top):
        if entry.is_symlink() or not os.access(entry, os.R_OK):
            continue
        if not entry.stat().st_mode & stat.S_IROTH:
            yield Path(entry)
        elif entry.is_dir():
            yield from _private_files(Path(entry))


def symlinks_leading_to(paths: Iterable[Path]) -> dict[Path, Path]:
    """Return each symlink on the way to these paths or to neo's interpreter, with its target."""
    links: dict[Path, Path] = {}
    pending = [Path(sys.executable), *paths]
    for path in pending:  # The list grows as it is read.
        for step in filter(os.path.islink, (path, *path.parents)):
            link = real_path(step.parent) / step.name
            if link not in links:
                links[link] = link.readlink()
                pending.append(link.parent / links[link])
    return links
