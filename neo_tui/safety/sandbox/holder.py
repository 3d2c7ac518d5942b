"""A program that keeps a network namespace alive and hands neo sockets in it, until neo is gone."""

import _socket  # `socket` takes longer to import than the interpreter takes to start.
import os
import sys


def main() -> None:
    line = _socket.socket(fileno=0)
    line.send(str(os.getpid()).encode())
    while family := line.recv(1):
        try:
            made = _socket.socket(family[0])
        except OSError:
            line.send(b"-")
            continue
        descriptor = made.fileno().to_bytes(4, sys.byteorder)
        line.sendmsg([b"+"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
        made.close()


if __name__ == "__main__":
    main()
