"""Choose a sandbox back end by testing that it enforces a policy, and find what it allows."""

import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from neo_tui.config.format import one_line
from neo_tui.config.paths import real_path
from neo_tui.config.programs import trusted_path
from neo_tui.safety.actions import Confinement
from neo_tui.safety.sandbox.bubblewrap import TMP, Bubblewrap
from neo_tui.safety.sandbox.landlock import BasicLandlock, Landlock
from neo_tui.safety.sandbox.policy import (
    PathMode,
    SandboxBackend,
    SandboxPolicy,
    SandboxUnavailable,
    script_argv,
)
from neo_tui.safety.sandbox.seatbelt import Seatbelt

BACKENDS: Sequence[type[SandboxBackend]] = (
    (Seatbelt,) if sys.platform == "darwin" else (Bubblewrap, Landlock, BasicLandlock)
)
TIMEOUT_SECONDS = 10

_SELF_TEST = """
echo > open/file
exec 2> /dev/null
echo > shut/file
echo > open/guarded/file
read -r line < secret/file
echo "read:$line"
"""


class SandboxState(Struct, frozen=True):
    backend: SandboxBackend | None = None
    fault: SandboxUnavailable | None = None  # of the best back end

    @property
    def name(self) -> str:
        return self.backend.name if self.backend else ""

    @property
    def problem(self) -> str:
        """One sentence with the cause of the fault and the command that fixes it, or empty."""
        return str(self.fault or "")

    @property
    def confinement(self) -> Confinement:
        return self.backend.confinement if self.backend else Confinement.NONE


def probe() -> SandboxState:
    """Return the best back end that works. This blocks, and leaves nothing running."""
    fault = None
    for kind in BACKENDS:
        try:
            backend = kind()
            _verify_backend(backend)
        except SandboxUnavailable as error:
            fault = fault or error
        else:
            return SandboxState(backend, fault)
    return SandboxState(None, fault)


def try_abilities(backend: SandboxBackend) -> dict[str, bool]:
    """Return whether each everyday need works in a read-only turn. It is too slow for a launch."""
    from neo_tui.safety.sandbox.abilities import TRIALS

    with TemporaryDirectory(prefix="neo-") as folder, socket.create_server(("127.0.0.1", 0)) as own:
        top = real_path(Path(folder))
        (top / "temp").mkdir()
        program = [*script_argv("abilities.py"), str(own.getsockname()[1])]
        # The program may be under /tmp, which bubblewrap replaces.
        shown = (top, Path(__file__).parent, Path(sys.base_prefix))
        policy = SandboxPolicy(top / "temp", dict.fromkeys(map(real_path, shown), PathMode.READ))
        temp = TMP if isinstance(backend, Bubblewrap) else policy.temp
        try:
            env = {"TMPDIR": str(temp), "PATH": f"{trusted_path()}:{os.defpath}"}
            worked = _run(backend, policy, program, env).stdout.decode().splitlines()
        except subprocess.TimeoutExpired:
            worked = []
    return {name: name in worked for name in TRIALS}


def _run(
    backend: SandboxBackend, policy: SandboxPolicy, argv: list[str], env: dict[str, str]
) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        [*backend.prefix(policy, 0), *argv],
        cwd=policy.temp.parent,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
        start_new_session=True,
    )


def _verify_backend(backend: SandboxBackend) -> None:
    try:
        with TemporaryDirectory(prefix="neo-") as folder:
            failure = _run_self_test(backend, real_path(Path(folder)))
    except subprocess.TimeoutExpired:
        failure = "it hangs"
    except OSError as error:
        failure = str(error)
    finally:
        backend.close()
    if failure:
        raise backend.explain(one_line(failure, 120))


def _run_self_test(backend: SandboxBackend, top: Path) -> str:
    """Run a test command under the back end, and return what went wrong, if anything."""
    modes = {"open": PathMode.WRITE, "open/guarded": PathMode.READ, "secret": PathMode.HIDDEN}
    for name in (*modes, "shut", "temp"):
        (top / name).mkdir()
    (top / "secret/file").write_text("secret\n")
    paths = {top: PathMode.READ} | {top / name: mode for name, mode in modes.items()}
    ran = _run(backend, SandboxPolicy(top / "temp", paths), ["/bin/sh", "-c", _SELF_TEST], {})
    if not (top / "open/file").exists():
        return ran.stderr.decode(errors="replace") or "it ran no command"
    shut = ["shut", "open/guarded"] if backend.confinement is Confinement.FULL else ["shut"]
    if any((top / name / "file").exists() for name in shut):
        return "it let a command write to a read-only path"
    return "" if ran.stdout == b"read:\n" else "it let a command read a hidden file"
