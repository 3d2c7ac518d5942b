"""`make pictures`: draw the README's pictures from the real program and the scripted model."""

import os
import tempfile
from pathlib import Path

from harness.sample import create_shop, respond
from harness.server import ScriptedModel
from harness.svg import svg_of
from harness.terminal import Terminal

PICTURES = Path(__file__).parent.parent / "docs/pictures"
F4 = "\x1bOS"


def draw(terminal: Terminal, name: str) -> None:
    while terminal.read(1):
        pass
    PICTURES.mkdir(exist_ok=True)
    (PICTURES / f"{name}.svg").write_text(svg_of(terminal.screen))


def main() -> None:
    with tempfile.TemporaryDirectory() as home, ScriptedModel(lambda r: respond(r, 0.01)) as model:
        os.environ.update(HOME=home, NEO_HOME=f"{home}/neo", ANTHROPIC_BASE_URL=model.url)
        shop = create_shop(Path(home, "shop")).path
        with Terminal(cwd=shop, size=(140, 36)) as terminal:
            terminal.wait_for("Ask anything")
            terminal.send("/review current branch\r")
            terminal.wait_for("✓ Review")
            draw(terminal, "review")
        light = {"COLORFGBG": "0;15"}
        with Terminal("--continue", cwd=shop, size=(150, 28), env=light) as terminal:
            terminal.wait_for("✓ Review")
            terminal.send(F4)
            terminal.wait_for("in background")
            draw(terminal, "finding")


if __name__ == "__main__":
    main()
