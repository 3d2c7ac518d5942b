"""Choose a sandbox back end by testing that it really enforces a policy."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from neo_tui.config.format import one_line
from neo_tui.config.paths import real_path
from neo_tui.safety.actions import Confinement
from neo_tui.safety.sandbox.bubblewrap import Bubblewrap
from neo_tui.safety.sandbox.landlock import BasicLandlock, Landlock
from neo_tui.safety.sandbox.policy import (
    PathMode,
    SandboxBackend,
    SandboxPolicy,
    SandboxUnavailable,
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
    ran = subprocess.run(
        [*backend.prefix(SandboxPolicy(top / "temp", paths), 0), "/bin/sh", "-c", _SELF_TEST],
        cwd=top,
        env={},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
        start_new_session=True,
    )
    if not (top / "open/file").exists():
        return ran.stderr.decode(errors="replace") or "it ran no command"
    shut = ["shut", "open/guarded"] if backend.confinement is Confinement.FULL else ["shut"]
    if any((top / name / "file").exists() for name in shut):
        return "it let a command write to a read-only path"
    return "" if ran.stdout == b"read:\n" else "it let a command read a hidden file"
