"""A program that confines itself and then executes another: `RULE... -- PROGRAM ARGUMENT...`."""

import ctypes
import os
import stat
import struct
import sys

CREATE_RULESET, ADD_RULE, RESTRICT_SELF, IO_URING_SETUP = 444, 445, 446, 425
FIRST_WITH_PORTS, FIRST_WITH_SCOPES = 4, 6  # versions of Landlock

EXECUTE, WRITE_FILE, READ_FILE, MAKE_CHAR, MAKE_BLOCK, TRUNCATE = (
    1 << bit for bit in (0, 1, 2, 6, 11, 14)
)
READ_DIR = 1 << 3  # given apart, since a folder that is listed may hold a hidden file
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
HANDLED = (1 << 15) - 1
RIGHTS = {
    "list": READ_DIR,
    "read": EXECUTE | READ_FILE,
    "write": HANDLED & ~MAKE_CHAR & ~MAKE_BLOCK,
}
CONNECT_TCP = 2
DAC_OVERRIDE = 2
OWN_SIGNALS_AND_SOCKETS = 3

# For seccomp: the mark of each architecture, and its number for `socket`.
MACHINES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}

libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None) -> int:
    passed = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(libc, function)(*passed)
    if result < 0:
        raise OSError(os.strerror(ctypes.get_errno()))
    return result


def restrict_files_and_ports(rules: list[str]) -> None:
    version = call("syscall", CREATE_RULESET, None, 0, 1)
    if version < FIRST_WITH_PORTS:
        raise OSError("it cannot limit the network before Linux 6.7")
    scopes = OWN_SIGNALS_AND_SOCKETS if version >= FIRST_WITH_SCOPES else 0
    ruleset = call(
        "syscall", CREATE_RULESET, struct.pack("QQQ", HANDLED, CONNECT_TCP, scopes), 24, 0
    )
    for kind, _, value in (rule.partition("=") for rule in rules):
        if kind == "port":
            call("syscall", ADD_RULE, ruleset, 2, struct.pack("QQ", CONNECT_TCP, int(value)), 0)
            continue
        try:
            path = os.open(value, os.O_PATH | os.O_NOFOLLOW)
        except OSError:  # It has gone, or is not this user's to see.
            continue
        rights = RIGHTS[kind] & (HANDLED if stat.S_ISDIR(os.fstat(path).st_mode) else FILE_RIGHTS)
        if rights:  # A file cannot be listed.
            call("syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, path), 0)
        os.close(path)
    call("syscall", RESTRICT_SELF, ruleset, 0)


def allow_only_tcp() -> None:
    """Block all sockets but TCP with seccomp. Landlock misses UDP and Unix ones, like Docker's."""
    if (machine := os.uname().machine) not in MACHINES:
        raise OSError(f"neo has no filter for {machine}")
    architecture, socket = MACHINES[machine]
    load, mask, equals, at_least, answer = 0x20, 0x54, 0x15, 0x35, 0x06
    refuse, allow = 14, 15  # the indexes of the last two steps
    steps = [  # Each has its code, its operand, and where to go if true and if false.
        (load, 4, 0, 0),
        (equals, architecture, 0, refuse),
        (load, 0, 0, 0),
        (at_least, 0x40000000, refuse, 0),  # the calls of x32
        (equals, IO_URING_SETUP, refuse, 0),  # another way to make a socket
        (equals, socket, 0, allow),
        (load, 16, 0, 0),
        (equals, 2, 9, 0),  # IPv4
        (equals, 10, 0, refuse),  # IPv6
        (load, 24, 0, 0),
        (mask, 0xF, 0, 0),
        (equals, 1, 0, refuse),  # a stream
        (load, 32, 0, 0),
        (at_least, 7, refuse, allow),  # any protocol past TCP's number
        (answer, 0x50000 | 13, 0, 0),  # EACCES
        (answer, 0x7FFF0000, 0, 0),
    ]
    code = b"".join(
        struct.pack("HBBI", step, yes and yes - at - 1, no and no - at - 1, operand)
        for at, (step, operand, yes, no) in enumerate(steps)
    )
    kept = ctypes.create_string_buffer(code)
    call("prctl", 22, 2, struct.pack("HP", len(steps), ctypes.addressof(kept)), 0, 0)


def drop_capabilities() -> None:
    """Drop all capabilities but the one that root needs to work in another user's folder."""
    header, held = struct.pack("Ii", 0x20080522, 0), ctypes.create_string_buffer(24)
    call("capget", header, ctypes.addressof(held))
    kept = struct.unpack_from("I", held)[0] & DAC_OVERRIDE
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def main() -> None:
    end = sys.argv.index("--")
    try:
        call("prctl", 38, 1, 0, 0, 0)  # No program may gain privileges.
        drop_capabilities()
        restrict_files_and_ports(sys.argv[1:end])
        allow_only_tcp()
        for ignored_by_python in (13, 25):  # SIGPIPE and SIGXFSZ
            call("signal", ignored_by_python, 0)
        os.execvp(sys.argv[end + 1], sys.argv[end + 1 :])
    except OSError as error:
        sys.exit(f"landlock: {error}")


if __name__ == "__main__":
    main()
