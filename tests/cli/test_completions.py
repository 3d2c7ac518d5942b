import os
import subprocess
from pathlib import Path

import pytest

from harness.terminal import NEO


@pytest.mark.parametrize(
    ("line", "offered"),
    [("neo pipe", ["pipelines"]), ("neo runs me", ["merge"]), ("neo run x --on c", ["cluster"])],
)
def test_bash_completes_commands_verbs_and_choices(line, offered):
    script = f"""eval "$(neo completions bash)"
        COMP_WORDS=({line}); COMP_CWORD={len(line.split()) - 1}
        _neo_completion neo; echo "${{COMPREPLY[@]}}"
    """
    path = f"{Path(NEO).parent}:{os.environ['PATH']}"
    ran = subprocess.run(
        ["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert (ran.stdout.split(), ran.stderr) == (offered, "")
