"""The Linux back end: mounts of its own for each command, and one private network for them all."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from neo_tui.config.paths import real
from neo_tui.config.programs import find_program
from neo_tui.safety.actions import Confinement
from neo_tui.safety.programs import as_root, installing
from neo_tui.safety.sandbox.backend import Unavailable
from neo_tui.safety.sandbox.namespace import Namespace
from neo_tui.safety.sandbox.policy import ROOT, Mode, Policy, mode_at
from neo_tui.safety.sandbox.survey import is_shut

TMP, RUN = Path("/tmp"), Path("/run")

# Not --die-with-parent, which would leave a command no time to tidy up. The first process of the
# new namespace stays in the command's group, and when it is killed, so is everything else.
_ISOLATION = ("--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL")
# A socket or a secret file may go between the planning of its cover and the mounting, and then
# bubblewrap gives up. This tries again with that cover's source missing too, so that it is skipped.
# Descriptor 9 tells of an exit only if the command began, so no command runs twice.
_PERSISTING = """
exec 8>&1
until _report=$("$@" 9>&1 >&8 8>&-); do
    _status=$? _gone= _last=
    case $_report in *exit-code*) exit $_status; esac
    for _word do
        shift
        [ "$_last $_word" = "--ro-bind-try /dev/null" ] && [ ! -e "$1" ] && _word=$1 _gone=1
        set -- "$@" "$_word"
        [ "$_last" = -- ] || _last=$_word
    done
    [ "$_status $_gone" = "1 1" ] || exit $_status
    echo "[That file has gone, so the sandbox starts without it. Nothing is wrong.]" >&2
done
"""
# Each switch, with the value that blocks user namespaces and one that does not.
_SWITCHES = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "10000"),
}
_UNCONFINED = " ".join(
    f"--security-opt {name}=unconfined" for name in ("seccomp", "apparmor", "systempaths")
)


class Bubblewrap:
    name = "bubblewrap"
    confinement = Confinement.FULL

    def __init__(self) -> None:
        self._bwrap = _program("bwrap", "bubblewrap")
        self._nsenter = _program("nsenter", "util-linux")
        self._namespace: Namespace | None = None
        self._starting = threading.Lock()

    def namespace(self) -> Namespace:
        """Started on first use, and again if something has killed it. This blocks."""
        with self._starting:
            if self._namespace and not self._namespace.is_alive:
                self.close()
            self._namespace = self._namespace or Namespace(self._bwrap)
            return self._namespace

    def prefix(self, policy: Policy, proxy_port: int) -> list[str]:
        join = ("-t", str(self.namespace().pid), "-U", "-n", "--preserve-credentials")
        bwrap, mounts = [self._nsenter, *join, self._bwrap, *_ISOLATION], _mounts(policy)
        if "--ro-bind-try" not in mounts:
            return [*bwrap, *mounts, "--"]
        # Dash drops variables with odd names. With -p, bash obeys none, and passes all of them on.
        sh = [bash, "-p"] if (bash := find_program("bash")) else ["/bin/sh"]
        return [*sh, "-c", _PERSISTING, "sh", *bwrap, "--json-status-fd", "9", *mounts, "--"]

    def explain(self, failure: str) -> Unavailable:
        for switch, (blocking, fine) in _SWITCHES.items():
            with suppress(OSError):
                if Path("/proc/sys", *switch.split(".")).read_text().strip() == blocking:
                    remedy = as_root(f"sysctl -w {switch}={fine}")
                    return Unavailable("This system blocks bubblewrap's user namespaces", remedy)
        if any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv"))):
            cause = f"This container blocks bubblewrap ({failure})"
            return Unavailable(cause, f"docker run {_UNCONFINED} …")
        return Unavailable(f"bubblewrap does not work here ({failure})", installing("bubblewrap"))

    def close(self) -> None:
        if self._namespace:
            self._namespace.close()
            self._namespace = None


def _mounts(policy: Policy) -> list[str]:
    paths = dict(policy.paths)
    words: list[str] = []
    covers: list[Path] = []
    if policy.is_sealed:  # bubblewrap starts from an empty root.
        covers.append(ROOT)
    else:
        paths = dict.fromkeys(_displaced(policy), Mode.READ) | paths
        words += ["--ro-bind", "/", "/"]
        # Sockets can be used through a read-only mount, and most of them are in /tmp and /run.
        if RUN.is_dir():
            words += ["--tmpfs", str(RUN)]
            covers.append(RUN)
    words += ["--dev", "/dev", "--bind", str(policy.temp), str(TMP)]
    paths |= dict.fromkeys(_sockets(paths), Mode.HIDDEN)
    pinned = policy.pinned()
    for path in sorted(paths, key=lambda path: path.parts):
        name = str(path)
        if paths[path] is Mode.WRITE:
            # A folder with a mount on it cannot be renamed, even once that mount is covered.
            # Covered it must be, or files could not be moved in and out of the folder.
            if pins := [str(pin) for pin in reversed(pinned) if path in pin.parents]:
                words += ["--bind", name, name, *(w for pin in pins for w in ("--tmpfs", pin))]
            words += ["--dev-bind" if path.is_relative_to("/dev") else "--bind", name, name]
        elif paths[path] is Mode.READ:
            words += ["--ro-bind", name, name]
        elif not _is_visible(paths, path.parent):
            continue
        elif path.is_dir():
            if is_shut(path.stat()):  # If it seemed empty, git would take its files for deleted.
                words += ["--perms", "0000"]
            words += ["--tmpfs", name]
            covers.append(path)
        else:
            words += ["--ro-bind-try", os.devnull, name]  # Such a mount lets no device be opened.
    for link, target in policy.links.items():
        if not _is_visible(paths, link) and not _was_made(policy, link):
            words += ["--symlink", str(target), str(link)]
    return [*words, "--proc", "/proc", *(w for path in covers for w in ("--remount-ro", str(path)))]


def _was_made(policy: Policy, link: Path) -> bool:
    """The commands' /tmp lasts, so an earlier command's link is still there."""
    return link.is_relative_to(TMP) and os.path.lexists(policy.temp / link.relative_to(TMP))


def _is_visible(paths: dict[Path, Mode], path: Path) -> bool:
    mode = mode_at(paths, path)
    return not _is_displaced(path) if mode is None else mode is not Mode.HIDDEN


def _is_displaced(path: Path) -> bool:
    return path.is_relative_to(TMP) or path.is_relative_to(RUN)


def _displaced(policy: Policy) -> list[Path]:
    """A home or a toolchain that happens to lie in one of the folders that are replaced."""
    folders = [Path(name) for name in os.get_exec_path() if name.startswith((f"{TMP}/", f"{RUN}/"))]
    tools = [folder.parent if folder.name == "bin" else folder for folder in folders]
    home = real(Path.home())  # It brings its tools along, and nothing can be mounted on a link.
    return [
        path
        for path in (home, *(tool for tool in tools if home not in tool.parents))
        if _is_displaced(path.parent) and path.is_dir() and mode_at(policy.paths, path) is None
    ]


def _sockets(paths: dict[Path, Mode]) -> list[Path]:
    """The sockets of the user's own programs, wherever else they are: an editor's, an agent's."""
    rows = (row.split(None, 7) for row in Path("/proc/net/unix").read_bytes().splitlines())
    names = {os.fsdecode(row[7]) for row in rows if len(row) == 8 and row[7].startswith(b"/")}
    found = {real(Path(name)) for name in names if os.access(name, os.W_OK)}
    return [
        path
        for path in found - paths.keys()
        if _is_visible(paths, path) and path.is_socket() and not path.is_relative_to("/dev")
    ]


def _program(name: str, package: str) -> str:
    if found := find_program(name):
        return found
    raise Unavailable(f"{package} is not installed", installing(package), installs=True)
