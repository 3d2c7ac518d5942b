"""`make demo`: the real shell on a throw-away repository, against a scripted model."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.sample import create_shop, respond
from harness.server import ScriptedModel

SETTINGS = """
model: scripted-demo
phases:
  review:
    description: "Try this one. The model is scripted; the tools are real"
"""


def main() -> int:
    with (
        tempfile.TemporaryDirectory(prefix="neo-demo-") as folder,
        ScriptedModel(lambda request: respond(request, pace=0.015)) as model,
    ):
        repo = create_shop(Path(folder, "shop"))
        (home := Path(folder, "home")).mkdir()
        (home / "config.yaml").write_text(SETTINGS)
        env = {k: v for k, v in os.environ.items() if not k.startswith(("ANTHROPIC_", "NEO_"))}
        env |= {"NEO_HOME": str(home), "ANTHROPIC_BASE_URL": model.url}
        return subprocess.call([sys.executable, "-m", "neo_tui"], cwd=repo.path, env=env)


if __name__ == "__main__":
    sys.exit(main())
