"""What a command may ask for beyond the sandbox, and how each need is written."""

import os
import re
from collections.abc import Callable, Coroutine, Iterable
from operator import or_
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import abbreviate, real_path
from neo_tui.config.providers import PROVIDERS

PROVIDER_KEY = re.compile(
    rf"({'|'.join(PROVIDERS).upper()}|CLAUDE|AZURE_OPENAI)_\w*(KEY|TOKEN|SECRET|HEADERS)"
    r"|GOOGLE_API_KEY|AWS_BEARER_TOKEN_BEDROCK"
)
_HOST = re.compile(r"(?:\*\.)?[\w-]{1,63}(?:\.[\w-]{1,63})*|[\da-f]*:[\da-f]*:[\da-f:.]+", re.ASCII)
_LOOPBACK = re.compile(r"localhost|127(?:\.\d+){3}|0\.0\.0\.0|::1")


class Needs(Struct, frozen=True):
    git: bool = False
    outside: bool = False
    hosts: frozenset[str] = frozenset()
    ports: frozenset[int] = frozenset()
    paths: frozenset[Path] = frozenset()  # absolute, with symlinks resolved
    own_path: bool = False  # its PATH must leave out the workspace, which any command can write
    reads: frozenset[Path] = frozenset()  # as `paths`, but read-only
    env: frozenset[str] = frozenset()  # variables that look like secrets
    # Those of `paths` that do not exist yet.
    new_files: frozenset[Path] = frozenset()
    new_folders: frozenset[Path] = frozenset()

    def __or__(self, other: "Needs") -> "Needs":
        return Needs(*map(or_, astuple(self), astuple(other)))

    def rules(self, root: Path) -> list[str]:
        """Return the rules that give this. `git` and `outside` are granted per command."""
        return [
            *(f"host:{host}" for host in sorted(self.hosts)),
            *(f"port:{port}" for port in sorted(self.ports)),
            *(f"path:{short_path(path, root)}" for path in sorted(self.paths)),
            *(f"read:{short_path(path, root)}" for path in sorted(self.reads)),
            *(f"env:{name}" for name in sorted(self.env)),
        ]


ConnectionApprover = Callable[[Needs], Coroutine[Any, Any, bool]]


def parse_needs(texts: Iterable[str], cwd: Path) -> Needs:
    needs = Needs()
    for text in texts:
        needs |= _parse_need(text.strip(), cwd)
    return needs


def needs_for_connection(host: str, port: int) -> Needs | None:
    """Return the need for a connection, or None if `host` is not a valid host name."""
    name = normalize_host(host)
    if _LOOPBACK.fullmatch(name):
        return Needs(ports=frozenset([port]))
    return Needs(hosts=frozenset([name])) if _HOST.fullmatch(name) and "*" not in name else None


def normalize_host(text: str) -> str:
    return text.strip().lower().removesuffix(".")


def is_port(text: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,5}", text)) and 0 < int(text) < 65_536


def matches_host(patterns: Iterable[str], host: str) -> bool:
    return any(host == each or (each[:2] == "*." and host.endswith(each[1:])) for each in patterns)


def short_path(path: Path, root: Path, start: Path | None = None) -> str:
    """Name a path of the workspace from `start`, by default its root, and any other from `~`."""
    if not path.is_relative_to(root):
        return abbreviate(path)
    name = os.path.relpath(path, start or root)
    return f"./{name}" if name.startswith("~") else name


def format_short_paths(paths: Iterable[Path], root: Path, limit: int) -> str:
    names = list(dict.fromkeys(short_path(path, root) for path in paths))
    return ", ".join(names[:limit]) + (" and more" if names[limit:] else "")


def _parse_need(text: str, cwd: Path) -> Needs:
    match text.split(":", 1):
        case ["git"]:
            return Needs(git=True)
        case ["outside"]:
            return Needs(outside=True)
        case ["host", host] if _LOOPBACK.fullmatch(normalize_host(host)):
            raise UsageError("For the user's own machine, name the port, as in port:5432.")
        case ["host", host] if _HOST.fullmatch(normalize_host(host)):
            return Needs(hosts=frozenset([normalize_host(host)]))
        case ["port", port] if is_port(port):
            return Needs(ports=frozenset([int(port)]))
        case ["path" | "read" as kind, name] if name and name.isprintable():
            path = real_path(cwd / os.path.expanduser(name))  # noqa: PTH111
            if not str(path).isprintable():  # It could not be shown, or saved as one rule.
                raise UsageError(f"{name} leads to a name with control characters in it.")
            paths = frozenset([path])
            if kind == "read":
                return Needs(reads=paths)
            if os.path.lexists(path):
                return Needs(paths=paths)
            if name.endswith("/"):
                return Needs(paths=paths, new_folders=paths)
            return Needs(paths=paths, new_files=paths)
        case ["env", name] if PROVIDER_KEY.fullmatch(name):
            raise UsageError(f"No command gets {name}, since it is a model provider's key.")
        case ["env", name] if name.isidentifier():
            if name not in os.environ:
                raise UsageError(f"The user has not set {name}.")
            return Needs(env=frozenset([name]))
    raise UsageError(
        f"{text!r} is not a need. Use git, outside, host:example.com, port:5432, read:.env, "
        "env:NAME or path:~/folder/."
    )
