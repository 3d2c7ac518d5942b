"""The private loopback that a chat's commands share under bubblewrap."""

import errno
import ipaddress
import os
import socket
import struct
import threading
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from neo_tui.safety.sandbox.backend import script

PATIENCE_SECONDS = 10
_LISTENING = "0A"


class Namespace:
    """Starts at once, and raises `OSError` with bubblewrap's own words if it cannot."""

    def __init__(self, bwrap: str) -> None:
        self._turn = threading.Lock()
        self._line, theirs = socket.socketpair()
        self._line.settimeout(PATIENCE_SECONDS)
        unshared = (bwrap, "--unshare-user", "--unshare-net", "--dev-bind", "/", "/")
        with theirs:
            self._holder = Popen(
                [*unshared, *script("holder.py")],
                cwd="/",
                env={
                    name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"
                },
                stdin=theirs.fileno(),
                stdout=DEVNULL,
                stderr=PIPE,
                start_new_session=True,
            )
        try:
            self.pid = int(self._line.recv(32))
        except (OSError, ValueError):
            raise OSError(self.close() or "it did not start") from None

    @property
    def is_alive(self) -> bool:
        return self._holder.poll() is None

    def socket(self, family: socket.AddressFamily) -> socket.socket:
        with self._turn:
            self._line.send(bytes([family]))
            _, descriptors, _, _ = socket.recv_fds(self._line, 1, 1)
        if not descriptors:
            raise OSError(errno.EAFNOSUPPORT, "The sandbox's network gave no socket")
        os.set_inheritable(descriptors[0], False)
        return socket.socket(fileno=descriptors[0])

    def socket_counts(self) -> list[list[str]]:
        """These change when a server starts, and cost far less to read than `listeners`."""
        rows = self._table("sockstat") + self._table("sockstat6")
        return [row[:3] for row in rows if row[0].startswith("TCP")]

    def listeners(self) -> dict[int, str]:
        """The address at which each listening port answers."""
        found = {}
        for row in self._table("tcp6") + self._table("tcp"):
            if row[3] == _LISTENING:
                digits, port = row[1].split(":")
                words = struct.unpack(f">{len(digits) // 8}I", bytes.fromhex(digits))
                address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
                loopback = "127.0.0.1" if address.version == 4 else "::1"
                found[int(port, 16)] = loopback if address.is_unspecified else str(address)
        return found

    def close(self) -> str:
        """What the holder complained of, if anything."""
        self._line.close()
        self._holder.kill()
        return self._holder.communicate()[1].decode(errors="replace").strip()

    def _table(self, name: str) -> list[list[str]]:
        with suppress(OSError):  # IPv6 may be turned off.
            rows = Path(f"/proc/{self.pid}/net/{name}").read_text().splitlines()
            return [row.split() for row in rows]
        return []
