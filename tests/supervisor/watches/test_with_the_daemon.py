"""The HTTP server, a watch and a webhook together, in real daemons."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.receiver import Receiver
from harness.runs import bash, eventually, finish, stalled
from harness.terminal import NEO
from neo_tui.supervisor.store import find_supervisor

SKILL = Path(__file__).parents[3] / "skills/neo-handoff/SKILL.md"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_a_handoff_is_carried_through_although_its_daemon_is_killed(daemons, neo, pull, model):
    commands = "\n".join(re.findall(r"```sh\n(.*?)```", SKILL.read_text(), re.DOTALL))
    commands = commands.replace("OWNER/REPO#N", "acme/shop#1")
    env = os.environ | {"PATH": f"{Path(NEO).parent}:{os.environ['PATH']}"}
    with Receiver() as receiver:
        daemons.json("webhooks", "add", receiver.url, "--events", "watch,handoff")
        assert neo("supervise", "--detach").returncode == 0
        subprocess.run(["bash", "-ec", commands], env=env, check=True, capture_output=True)
        eventually(lambda: "From WHO YOU ARE: WHAT HAPPENED" in receiver.texts)
        assert neo("supervise", "--detach", "--name", "spare").returncode == 0

        pull.comment_on("greet.py", 1, "A typo", "ada")
        model.script(bash("sed -i s/helo/hello/ greet.py"), stalled(finish("Spelt right.")))
        daemons.json("watch", "mode", "acme/shop#1", "autopilot")
        eventually(model.stalled.is_set)
        os.kill(find_supervisor(daemons.db, "default").pid, signal.SIGKILL)
        model.release.set()
        eventually(lambda: receiver.received[-1].json["type"] == "watch.delivered")

    assert "hello" in pull.hosted.bare.git("show", "greet:greet.py") and len(pull.comments) == 1
    assert len(daemons.json("runs")) == 1 and len(model.requests) == 2
    assert "pushed" in neo("supervisor", "activity", "--name", "spare").stdout
    assert daemons.json("webhooks", "door")["url"]
    assert daemons.json("logs", "--type", "supervisor.fault") == []
