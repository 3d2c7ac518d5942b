"""A program that keeps a sandbox's namespaces alive until neo exits, and acts inside them.

A request is one message of words with a NUL between them. The answer is `+`, or `-` and the reason.
"""

import _socket  # `socket` takes longer to import than the interpreter takes to start.
import os
import sys

MAX_REQUEST_BYTES = 1 << 16
MS_NOSUID_NODEV = 6
MS_REMOUNT = 32
MNT_DETACH = 2


def call_libc(function: str, *arguments: bytes | int) -> None:
    import ctypes  # Most sandboxes mount nothing.

    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(os.strerror(ctypes.get_errno()))


def mount_overlay(target: bytes, *folders: bytes) -> None:
    """Mount an overlay of `folders`: its upper one, its work folder, and the lower ones."""
    opened: list[int] = []
    try:
        opened.extend(os.open(folder, os.O_PATH) for folder in folders)
        # By descriptor, since a path may hold a comma or a colon.
        upper, work, *lower = (b"/proc/self/fd/%d" % descriptor for descriptor in opened)
        # Without `volatile`, unmounting waits until the whole disk is synced.
        options = b"upperdir=%s,workdir=%s,lowerdir=%s,userxattr,index=off,volatile"
        options %= (upper, work, b":".join(lower))
        call_libc("mount", b"overlay", target, b"overlay", MS_NOSUID_NODEV, options)
    finally:
        for descriptor in opened:
            os.close(descriptor)


def answer(channel: _socket.socket, kind: bytes, *words: bytes) -> None:
    if kind == b"socket":
        made = _socket.socket(int(words[0]))
        descriptor = made.fileno().to_bytes(4, sys.byteorder)
        channel.sendmsg([b"+"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
        return made.close()
    if kind == b"mount":
        mount_overlay(*words)
    elif kind == b"refresh":
        call_libc("mount", b"", words[0], b"", MS_REMOUNT | MS_NOSUID_NODEV, b"")
    else:
        call_libc("umount2", words[0], MNT_DETACH)
    channel.send(b"+")


def main() -> None:
    channel = _socket.socket(fileno=0)
    channel.send(str(os.getpid()).encode())
    while request := channel.recv(MAX_REQUEST_BYTES):
        try:
            answer(channel, *request.split(b"\0"))
        except OSError as error:
            channel.send(f"-{error}".encode(errors="replace"))


if __name__ == "__main__":
    main()
