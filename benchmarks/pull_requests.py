"""Time neo's own share of work on a pull request: the real gh and git, with no network between."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.stopwatch import Row, command, milliseconds
from harness.github.sample import open_fork_pull, reviewing
from harness.github.server import FakeGitHub
from harness.repos import Repo
from harness.server import ScriptedModel
from neo_tui.repo.github.checks import excerpt_log
from neo_tui.repo.github.pull_context import read_pull_changes


def rows() -> Iterable[Row]:
    for files, comments in ((2, 0), (1_000, 300)):
        yield from _one_pull(files, comments)
    line = "2026-01-05T10:00:00.1234567Z tests/test_cart.py::test_total PASSED [ 50%]\n"
    log = line * 200_000 + "##[error]Process completed with exit code 1.\n"
    yield "CI: the excerpt of a 200,000-line log", milliseconds(lambda: excerpt_log(log)), "ms"


def _one_pull(files: int, comments: int) -> Iterable[Row]:
    size = f"{files:,} files and {comments} comments"
    with tempfile.TemporaryDirectory() as home, ScriptedModel() as model:
        env = {"HOME": home, "XDG_CONFIG_HOME": "", "GH_CONFIG_DIR": f"{home}/.config/gh"}
        env |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "scripted"}
        with patch.dict(os.environ, env), FakeGitHub(Path(home)) as github:
            repo = Repo.create(Path(home, "shop"))
            repo.commit("Start", {"README.md": "# Shop\n"})
            more = {f"part/file_{number}.py": f"{number}\n" * 20 for number in range(files - 2)}
            pull = open_fork_pull(github, github.host(repo), more)
            for number in range(comments):
                pull.comment_on("tax.py", 1, f"Remark {number}", "visitor")

            def neo(*arguments: str, times: int = 1) -> float:
                return command(*arguments, cwd=repo.path, times=times)

            reads = (milliseconds(lambda: read_pull_changes(repo.path, 1, None)) for _ in range(3))
            yield f"changes with pr: {size}", median(reads), "ms"
            model.script(*reviewing())
            took = neo("run", "review-pr", "--prompt", "1", "--sync")
            yield f"review-pr: to its report, with an instant model, {size}", took, "ms"
            yield f"neo drafts show: {size}", neo("drafts", "show", times=3), "ms"
            yield f"neo drafts submit: {size}", neo("drafts", "submit", "#1"), "ms"
