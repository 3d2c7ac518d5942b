"""The needs that a person has granted ahead of time, by settings or by an earlier answer."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from neo_tui.config.paths import real
from neo_tui.config.settings import SandboxSettings
from neo_tui.safety.needs import Needs, covers_host, host_name, is_port
from neo_tui.safety.rules import Rule

# Consent to a sandbox that cannot guard anything inside a writable workspace.
LANDLOCK_RULE = "sandbox:landlock"

_NEED_RULE = re.compile(r"(host|port|path|git|outside|unchecked|sandbox|private|mcp):\s*(\S.*)")


def is_need_rule(text: str) -> bool:
    return bool(_NEED_RULE.fullmatch(text))


def rules_of(settings: SandboxSettings) -> list[str]:
    kinds: dict[str, Iterable[object]] = {
        "host": settings.hosts,
        "port": settings.ports,
        "path": settings.paths,
        "git": settings.git,
        "outside": settings.outside,
        "unchecked": settings.unchecked,
    }
    return [f"{kind}:{value}" for kind, values in kinds.items() for value in values]


class Allowances(Struct, frozen=True):
    rules: tuple[str, ...]
    root: Path

    def prefixes(self, need: str) -> list[Rule]:
        """The commands that get `git`, or `outside`."""
        return [Rule.of(prefix) for prefix in self._values(need)]

    def standing(self) -> Needs:
        """What every command gets. Hosts are not here: the proxy checks each as it is called."""
        return Needs(
            ports=frozenset(map(int, filter(is_port, self._values("port")))),
            paths=frozenset(filter(None, map(self._path, self._values("path")))),
        )

    def missing(self, needs: Needs) -> Needs:
        """The hosts, ports and paths that no rule grants."""
        standing, hosts = self.standing(), [host_name(host) for host in self._values("host")]
        return Needs(
            hosts=frozenset(host for host in needs.hosts if not covers_host(hosts, host)),
            ports=needs.ports - standing.ports,
            # Not by folder: a grant of the home folder does not uncover the keys in it.
            paths=needs.paths - standing.paths,
        )

    def _values(self, kind: str) -> list[str]:
        found = map(_NEED_RULE.fullmatch, self.rules)
        return [match[2] for match in found if match and match[1] == kind]

    def _path(self, name: str) -> Path | None:
        if not name.isprintable():
            return None
        path = Path(os.path.normpath(self.root / os.path.expanduser(name)))  # noqa: PTH111
        # Any command can lay a link in the workspace, so a rule follows none there.
        planted = path.is_relative_to(self.root) and real(path) != path
        return None if planted or not os.path.lexists(path) else real(path)
