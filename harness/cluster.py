"""A real Ray cluster on this machine, on loopback alone and behind a token.

Each node has a home and a /tmp that no other process can see, and cannot see this one's. So
nothing passes between a run and its node but through Ray.
"""

import json
import os
import select
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer

import psutil

from harness.runs import eventually
from neo_tui.config.paths import delete_folder

TOKEN = "a-token-for-tests-0123456789abcdef"
# For whoever connects, too.
ENVIRONMENT = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": TOKEN,
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # "This machine" is then always 127.0.0.1.
}
_SETTINGS = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "worker_niceness": 0,
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    "enable_metrics_collection": False,
}
_PROJECT = Path(__file__).parents[1]


class Cluster:
    def __init__(self) -> None:
        # Sockets' paths must be short, and out of the sight of other tests' sandboxes.
        self._folder = Path(tempfile.mkdtemp(prefix="ray", dir="/dev/shm"))
        self._nodes: dict[str, subprocess.Popen[str]] = {}
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"

    def __enter__(self) -> "Cluster":
        try:
            options = {"ray_client_server_port": self.port, "_system_config": _SETTINGS}
            self._head = self._start("head", {"num_cpus": 0, **options}, True, "")
            eventually(self._is_open)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self._nodes)):
            self.kill(name)
        delete_folder(self._folder)

    def add(self, name: str, cpus: int = 4, apart: bool = True, startup: str = "") -> None:
        """One that is not `apart` shares this process's files. Its Python first runs `startup`."""
        options = {"gcs_address": self._head, "num_cpus": cpus, "memory": 64 * 2**30}
        self._start(name, options, apart, startup)

    def kill(self, name: str, gently: bool = False) -> None:
        """As a power cut does: with no warning, and with all that runs on it."""
        processes = self.processes(name)
        if gently:
            raylets = []
            for process in processes:
                with suppress(psutil.NoSuchProcess):  # A worker may have ended by itself.
                    if process.name() == "raylet":
                        process.terminate()  # It then takes leave of the head.
                        raylets.append(process)
            eventually(lambda: all(raylet.status() == psutil.STATUS_ZOMBIE for raylet in raylets))
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._nodes.pop(name).communicate()

    def clear(self) -> None:
        """Leave only the head."""
        for name in [name for name in self._nodes if name != "head"]:
            self.kill(name, gently=True)
        for folder in self._folder.glob("*/home"):
            if folder != self.home("head"):
                delete_folder(folder.parent)

    def running(self, name: str, program: str) -> list[list[str]]:
        lines = []
        for process in self.processes(name):
            with suppress(psutil.NoSuchProcess):
                lines.append(process.cmdline())
        return [line for line in lines if line[:1] == [program]]

    def files(self) -> bytes:
        """The content of every file of every node, and of Ray's logs."""
        return b"".join(path.read_bytes() for path in self._folder.rglob("*") if path.is_file())

    def processes(self, name: str) -> list[psutil.Process]:
        top = psutil.Process(self._nodes[name].pid)
        return [top, *top.children(recursive=True)]

    def home(self, name: str) -> Path:
        """Where its home is really kept. The node knows it by another path."""
        return self._folder / name / "home"

    def settings(self, cpus: float = 1, more: str = "") -> str:
        return f"runs:\n  cluster: {{address: '{self.address}', cpus: {cpus}}}\n{more}"

    def _start(self, name: str, options: dict, apart: bool, startup: str) -> str:
        (home := self.home(name)).mkdir(parents=True)
        (temp := home.with_name("tmp")).mkdir()
        home.with_name("sitecustomize.py").write_text(startup)
        walls = ["bwrap", "--dev-bind", "/", "/", "--bind", temp, "/tmp"]
        walls += ["--bind", home, seen := f"/tmp/{name}", "--"]
        options |= {"node_name": name, "temp_dir": str(self._folder / "r")}
        environment = ENVIRONMENT | {
            "GRPC_ENABLE_FORK_SUPPORT": "0",  # The head forks for each client.
            "PATH": os.environ["PATH"],
            "SHOP_PASSWORD": "k3x9-known-only-to-nodes-7q2w",
            "HOME": seen if apart else str(home),
            "PYTHONPATH": os.pathsep.join(map(str, (home.parent, _PROJECT))),
        }
        command = [sys.executable, "-m", "harness.ray_node", json.dumps(options)]
        node = self._nodes[name] = subprocess.Popen(
            [*walls * apart, *command],
            cwd="/",
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Linux shares the CPU out by session, and workers have one.
        )
        address = node.stdout.readline().strip()
        assert address, f"The node {name} did not start."
        return address

    def _is_open(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Tap(ThreadingTCPServer):
    """Another way to a cluster's head, which keeps all that is sent along it."""

    daemon_threads = allow_reuse_address = True

    def __init__(self, cluster: Cluster, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), BaseRequestHandler)
        self.address, self.sent = f"127.0.0.1:{self.server_address[1]}", bytearray()
        self._port, self._open = cluster.port, []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def cut(self) -> None:
        for connection in self._open.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def finish_request(self, home: socket.socket, _: object) -> None:
        self._open.append(home)
        with socket.create_connection(("127.0.0.1", self._port)) as head, suppress(OSError):
            while True:
                source = select.select([home, head], [], [])[0][0]
                if not (chunk := source.recv(1 << 20)):
                    return
                self.sent += chunk * (source is home)
                (head if source is home else home).sendall(chunk)

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
