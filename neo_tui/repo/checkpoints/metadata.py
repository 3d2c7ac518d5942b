"""Read and set what a file has beside its content and mode: owner, attributes and birth time."""

import ctypes
import os
import struct
import sys
import time
from contextlib import suppress
from functools import cache

from msgspec import Struct

_CLOCK_REALTIME_COARSE = 5
_AT_SYMLINK_NOFOLLOW = 0x100
_STATX_BTIME = 0x800
_STATX = struct.Struct("I76xqI164x")  # of `struct statx`: its mask, and the birth time


class Attributes(Struct, frozen=True, array_like=True):
    owner: int
    group: int
    extended: dict[bytes, bytes]

    @classmethod
    def of(cls, descriptor: int, status: os.stat_result) -> "Attributes":
        extended = {}
        if sys.platform == "linux":
            with suppress(OSError):  # The file system has none.
                for name in os.listxattr(descriptor):
                    extended[os.fsencode(name)] = os.getxattr(descriptor, name)
        return cls(status.st_uid, status.st_gid, extended)

    @property
    def are_default(self) -> bool:
        return not self.extended and (self.owner, self.group) == (os.geteuid(), os.getegid())

    def apply(self, descriptor: int) -> bool:
        """Set as much as this user may, and return whether that included the owner and group."""
        with suppress(OSError):
            os.fchown(descriptor, self.owner, self.group)
        if sys.platform == "linux":
            for name, value in self.extended.items():
                with suppress(OSError):
                    os.setxattr(descriptor, name, value)
        status = os.fstat(descriptor)
        return (status.st_uid, status.st_gid) == (self.owner, self.group)


def file_clock() -> int:
    """Return the time in nanoseconds, by the clock that stamps files. On Linux it lags a little."""
    if sys.platform == "linux":
        return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)
    return time.time_ns()


def birth_time(path: bytes) -> int:
    """Return when a file was created, which a rename does not change, or 0 if that is unknown."""
    if not hasattr(_libc(), "statx"):
        with suppress(OSError):
            return int(getattr(os.lstat(path), "st_birthtime", 0) * 10**9)
        return 0
    result = ctypes.create_string_buffer(_STATX.size)
    _libc().statx(0, path, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, result)
    mask, seconds, nanoseconds = _STATX.unpack(result.raw)
    return int(seconds * 10**9 + nanoseconds) if mask & _STATX_BTIME else 0


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
