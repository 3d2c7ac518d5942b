"""A visitor's pull request from a fork, and a scripted review of it."""

from harness.github.server import FakeGitHub
from harness.github.state import Hosted, Pull
from harness.script import Say, call

CART = "".join(f"price_{number} = {number}\n" for number in range(1, 41))
FINDINGS = [
    {
        "severity": "critical",
        "file": "cart.py",
        "line": 20,
        "title": "Wrong price",
        "detail": "Why",
    },
    {"severity": "warning", "file": "tax.py", "line": 1, "title": "No test"},
    {"severity": "suggestion", "file": "cart.py", "line": 2, "title": "Far from the change"},
]


def open_fork_pull(github: FakeGitHub, hosted: Hosted, files: dict | None = None) -> Pull:
    """Open a pull request from a fork. The user's checkout is left behind the base branch."""
    hosted.commit("main", "Add a cart", {"cart.py": CART})
    fork = github.fork(hosted, "visitor")
    changed = {"cart.py": CART.replace("= 20", "= 200"), "tax.py": "rate = 0.2\n"}
    fork.commit("prices", "Raise a price", changed | (files or {}))
    hosted.commit("main", "Move on", {"later.py": "pass\n"})
    return hosted.open_pull("prices", "Raise a price", fork, author="visitor", body="It was low.")


def reviewing(*more: dict) -> list[Say]:
    findings = call("findings", findings=[*FINDINGS, *more])
    return [Say(findings), Say(call("finish", summary="One price is wrong."))]
