"""Tell quickly, and without loading Ray, whether the cluster can be used."""

import socket
from importlib.util import find_spec
from urllib.parse import urlsplit

from neo_tui.config.errors import ConfigError, NeoError, UsageError
from neo_tui.config.settings import ClusterSettings

CLIENT_PORT = 10_001
CONNECT_TIMEOUT = 3  # seconds


def require_cluster(settings: ClusterSettings) -> str:
    """Check that the head accepts connections, and return its address as `ray://HOST:PORT`."""
    if not settings.address:
        raise UsageError("There is no cluster yet. Set runs.cluster.address to its head's address.")
    host, port = _parse_address(settings.address)
    require_ray()
    address = f"ray://[{host}]:{port}" if ":" in host else f"ray://{host}:{port}"
    try:
        socket.create_connection((host, port), CONNECT_TIMEOUT).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise NeoError(
            f"Cannot reach the cluster at {address}: {cause}. "
            "Start its head, or correct runs.cluster.address."
        ) from None
    return address


def require_ray() -> None:
    if not (find_spec("ray") and find_spec("grpc")):
        raise UsageError("A cluster needs Ray. In neo's checkout: `pip install '.[cluster]'`.")


def format_resources(cpus: float, memory_gb: float) -> str:
    return f"{cpus:g} {'CPU' if cpus == 1 else 'CPUs'} and {round(memory_gb, 2):g} GB"


def _parse_address(address: str) -> tuple[str, int]:
    try:
        url = urlsplit(address if "://" in address else f"ray://{address}")
        if url.scheme == "ray" and url.hostname and not (url.username or url.path.strip("/")):
            return url.hostname, url.port or CLIENT_PORT
    except ValueError:
        pass
    raise ConfigError(f"runs.cluster.address is a host and a port, as in ray://head:{CLIENT_PORT}.")
