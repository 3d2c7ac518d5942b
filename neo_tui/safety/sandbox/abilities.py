"""A program that tries what everyday commands need, and prints the name of each thing that works.

`neo doctor` runs it in the sandbox, with a port on which neo itself listens outside.
"""

import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial


def shell(command: str) -> None:
    subprocess.run(["/bin/sh", "-c", command], check=True, capture_output=True)


def serve_and_connect(family: socket.AddressFamily, address: str | tuple[str, int]) -> None:
    with socket.create_server(address, family=family) as server, socket.socket(family) as client:
        client.connect(server.getsockname())


def use_unix_socket() -> None:
    serve_and_connect(socket.AF_UNIX, f"{os.environ['TMPDIR']}/socket")


def share_memory() -> None:
    from multiprocessing import get_context

    get_context("fork").Lock()


def miss_users_port() -> None:
    with socket.socket() as client:
        if client.connect_ex(("127.0.0.1", int(sys.argv[1]))) == 0:
            raise OSError("it is open")


TRIALS: dict[str, Callable[[], object]] = {
    "temp files": partial(shell, 'folder=$(mktemp -d) && rmdir "$folder"'),
    # Too long for a pipe, so that every shell needs a file.
    "here-documents": partial(shell, f"bash -c 'cat <<END\n{'x' * 70_000}\nEND'"),
    "terminals": os.openpty,
    "own servers": partial(serve_and_connect, socket.AF_INET, ("127.0.0.1", 0)),
    "Unix sockets": use_unix_socket,
    "multiprocessing": share_memory,
    "keeping your ports closed": miss_users_port,
}

if __name__ == "__main__":
    for name, trial in TRIALS.items():
        with suppress(OSError, ImportError, subprocess.CalledProcessError):
            trial()
            print(name)
