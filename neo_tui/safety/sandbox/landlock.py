"""The fallback on Linux. Landlock only adds rights, so a writable folder can have no exceptions."""

import os
from collections.abc import Iterator
from contextlib import suppress

from neo_tui.safety.actions import Confinement
from neo_tui.safety.sandbox.backend import Unavailable, script
from neo_tui.safety.sandbox.policy import Mode, Policy

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/shm")
_FOR_ANY_PROGRAM = ("/proc", "/dev/random", "/dev/urandom")


class Landlock:
    name = "landlock"
    confinement = Confinement.PARTIAL

    def prefix(self, policy: Policy, proxy_port: int) -> list[str]:
        hidden = {str(path) for path in policy.having(Mode.HIDDEN)}
        above = {str(folder) for path in policy.having(Mode.HIDDEN) for folder in path.parents}
        tops = [*(_FOR_ANY_PROGRAM if policy.is_sealed else ["/"])]
        tops += map(str, policy.having(Mode.READ))
        # A port is open on every host, so a sealed run gets the proxy's only if it has a use.
        proxy = [proxy_port] if policy.hosts or not policy.is_sealed else []
        rules = [
            *(f"list={top}" for top in tops),
            *(f"read={path}" for top in tops for path in _around(top, hidden, above)),
            *(f"write={path}" for path in (*policy.having(Mode.WRITE), policy.temp, *_DEVICES)),
            *(f"port={port}" for port in (*proxy, *policy.ports)),
        ]
        return [*script("landlocked.py"), *dict.fromkeys(rules), "--"]

    def explain(self, failure: str) -> Unavailable:
        return Unavailable(f"Landlock does not work here ({failure})")

    def close(self) -> None:
        pass


def _around(path: str, hidden: set[str], above: set[str]) -> Iterator[str]:
    """The fewest paths that cover all of `path` but what is hidden in it."""
    if path in hidden:
        return
    if path not in above:
        yield path
        return
    with suppress(OSError), os.scandir(path) as entries:
        for entry in entries:
            if not entry.is_symlink():
                yield from _around(entry.path, hidden, above)
