"""A program that keeps a network namespace alive and creates sockets in it, until neo exits."""

import _socket  # `socket` takes longer to import than the interpreter takes to start.
import os
import sys


def main() -> None:
    channel = _socket.socket(fileno=0)
    channel.send(str(os.getpid()).encode())
    while family := channel.recv(1):
        try:
            made = _socket.socket(family[0])
        except OSError:
            channel.send(b"-")
            continue
        descriptor = made.fileno().to_bytes(4, sys.byteorder)
        channel.sendmsg([b"+"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
        made.close()


if __name__ == "__main__":
    main()
