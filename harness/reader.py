"""Follow the manual as its reader would: type each command, and wait for what it starts."""

import re
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

from harness.manual import Example
from harness.runs import Runs, eventually
from neo_tui.runs.store import list_runs

BASH = ("/bin/bash", "-euo", "pipefail", "-c")
StandIns = Mapping[str, str | Callable[[], str]]

_OUTSIDE = re.compile(r"\w+://(?!127\.0\.0\.1[:/])\S+")


def commands_of(example: Example) -> list[str]:
    """Return an example's commands, without comments."""
    lines = re.sub(r"(?m)(^| +)# .*", "", example.text).replace("\\\n", "").splitlines()
    return [line for line in lines if line]


def filled_in(text: str, stand_ins: StandIns) -> str:
    """Replace placeholders, as whole words. A function is called only if its words appear."""
    for words, real in stand_ins.items():
        pattern = rf"(?<!\w){re.escape(words)}(?!\w)"
        if re.search(pattern, text):
            text = (real() if callable(real) else real).join(re.split(pattern, text))
    assert not _OUTSIDE.search(text), f"This would leave the machine: {text}"
    return text


class Reader:
    def __init__(self, folder: Path, runs: Runs) -> None:
        self.folder, self.runs = folder, runs
        self.printed: dict[str, str] = {}  # by command, as the page has it

    def follow(self, example: Example, stand_ins: StandIns | None = None) -> None:
        for command in commands_of(example):
            self.printed[command] = self.type(filled_in(command, stand_ins or {}))

    def type(self, script: str, stdin: str = "") -> str:
        ran = subprocess.run(
            [*BASH, script], cwd=self.folder, input=stdin, capture_output=True, text=True
        )
        assert ran.returncode == 0, f"{script}\n{ran.stdout}{ran.stderr}"
        eventually(lambda: not list_runs(self.runs.db, statuses=("queued", "running")), 300)
        return ran.stdout

    def output_of(self, words: str) -> str:
        """Return the output of the first command that contains these words."""
        return next(text for command, text in self.printed.items() if words in command).strip()
