"""Which version of each file a session has read, so that it overwrites no other."""

from hashlib import sha256
from pathlib import Path

from msgspec import Struct, field


def fingerprint(content: bytes) -> bytes:
    return sha256(content).digest()


class Seen(Struct, frozen=True):
    _fingerprints: dict[Path, bytes] = field(default_factory=dict)

    def note(self, path: Path, fingerprint: bytes) -> None:
        self._fingerprints[path] = fingerprint

    def of(self, path: Path) -> bytes | None:
        return self._fingerprints.get(path)
