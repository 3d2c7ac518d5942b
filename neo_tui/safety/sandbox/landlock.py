"""The fallback on Linux. Landlock only adds rights, so a writable folder can have no exceptions."""

import os
from collections.abc import Iterator
from contextlib import suppress

from neo_tui.safety.actions import Confinement
from neo_tui.safety.sandbox.policy import PathMode, SandboxPolicy, SandboxUnavailable, script_argv

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/shm")
_ALWAYS_READABLE = ("/proc", "/dev/random", "/dev/urandom")


class Landlock:
    name = "landlock"
    confinement = Confinement.PARTIAL

    def prefix(self, policy: SandboxPolicy, proxy_port: int) -> list[str]:
        hidden_paths = policy.paths_with(PathMode.HIDDEN)
        hidden = set(map(str, hidden_paths))
        above = {str(folder) for path in hidden_paths for folder in path.parents}
        writable = (*policy.paths_with(PathMode.WRITE), policy.temp, *_DEVICES)
        tops = [*(_ALWAYS_READABLE if policy.is_sealed else ["/"])]
        tops += map(str, policy.paths_with(PathMode.READ))
        # Landlock opens a port on every host, so a sealed run gets the proxy's only if needed.
        proxy = [proxy_port] if policy.hosts or not policy.is_sealed else []
        rules = [
            *(f"list={top}" for top in tops),
            *(f"read={path}" for top in tops for path in _paths_excluding(top, hidden, above)),
            *(f"write={path}" for path in writable),
            *(f"port={port}" for port in (*proxy, *policy.ports)),
        ]
        return [*script_argv("landlocked.py"), *dict.fromkeys(rules), "--"]

    def explain(self, failure: str) -> SandboxUnavailable:
        return SandboxUnavailable(f"Landlock does not work here ({failure})")

    def close(self) -> None:
        pass


def _paths_excluding(path: str, hidden: set[str], above: set[str]) -> Iterator[str]:
    """Yield the fewest paths that cover all of `path` except what is hidden in it."""
    if path in hidden:
        return
    if path not in above:
        yield path
        return
    with suppress(OSError), os.scandir(path) as entries:
        for entry in entries:
            if not entry.is_symlink():
                yield from _paths_excluding(entry.path, hidden, above)
