"""Start one of neo's modules as a process that outlives this one, with this one's environment."""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence

from neo_tui.config.paths import data_dir
from neo_tui.store.locks import Lock


def detach(module: str, arguments: Sequence[str], lock: Lock) -> int:
    """Returns its id. The lock passes to it, as its last argument, and is never free in between."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments, str(lock.descriptor)],
        cwd=data_dir(),
        env=os.environ | absolute_home(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[lock.descriptor],
        start_new_session=True,
    )
    lock.leave_to_child()
    threading.Thread(target=process.wait, daemon=True).start()  # or it would stay a zombie
    return process.pid


def absolute_home() -> dict[str, str]:
    """For a process that starts in another folder."""
    return {"NEO_HOME": str(data_dir())} if os.getenv("NEO_HOME") else {}
