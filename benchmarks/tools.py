"""Each tool as the model meets it, with the gate, the sandbox and checkpoints around it."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.inputs import WORDS, chance, scripted_model, shared_repository, words
from benchmarks.stopwatch import Row, gaps, press, rest, typical
from harness.repos import Repo
from harness.script import Call, Say, call
from harness.server import ScriptedModel
from harness.terminal import Terminal
from neo_tui.config.programs import find_program

ROUNDS = 5
SIZES = "100; 50,000 files"
TOY_SERVER = Path(__file__).parents[1] / "tests/tools/mcp/toy_server.py"

# By the number of the round. The first pays for imports, and is left out.
CALLS: dict[str, Callable[[int], Call]] = {
    "`write_file`": lambda n: call("write_file", path=f"new_{n}.txt", content=f"old {words(500)}"),
    "`edit_file`": lambda n: call(
        "edit_file", path=f"new_{n}.txt", old_string="old ", new_string="new ", replace_all=True
    ),
    "`read_file`": lambda n: call("read_file", path=f"new_{n}.txt"),
    "`bash`, writing a file": lambda n: call("bash", command=f"echo {n} >> new_{n}.txt"),
    "`grep`": lambda n: call("grep", pattern=rf"def {WORDS[n][0]}\w+_{chance.choice(WORDS)[0]}"),
    "`glob`": lambda n: call("glob", pattern=f"**/*{WORDS[n][:2]}*.py"),
    "`glob` in one folder": lambda n: call("glob", pattern=f"{WORDS[n][0]}*", path="notes"),
    "`changes`": lambda n: call("changes", path=f"new_{n}.txt"),
    "`skill`": lambda n: call("skill", name=("neo", "ship", "simplify")[n % 3]),
    "`memory`": lambda n: call("memory", action="write", text=words(20)),
    "`mcp_find` among 200 tools": lambda n: call("mcp_find", query=f"chore_{n}"),
    "`mcp_call`": lambda n: call("mcp_call", name="toy/echo", arguments={"text": words(50)}),
}


def rows() -> Iterator[Row]:
    home = Path(os.environ["NEO_HOME"])
    server = {"command": sys.executable, "args": [str(TOY_SERVER)], "env": {"HOME": str(home)}}
    settings = {"mcp": {"toy": server}, "permissions": {"allow": ["mcp:toy", "memory"]}}
    (home / "config.yaml").write_text(json.dumps(settings))
    with scripted_model("Done") as model:
        small, large = (dict(_measure(model, shared_repository(n))) for n in (100, 50_000))
    for name in small:
        yield f"{name}, {SIZES}", (small[name], large[name]), "ms"


def _measure(model: ScriptedModel, repo: Repo) -> Iterator[tuple[str, float]]:
    repo.write({f"notes/{word}.md": word for word in WORDS[:20]})
    with Terminal(cwd=repo.path, size=(120, 40), emulated=False) as terminal:
        rest(terminal, 2)
        for number, (name, make) in enumerate(CALLS.items()):
            model.script(*(Say(make(n)) for n in range(ROUNDS + 1)), last := f"AFTER{number}")
            press(terminal, "go\r", last)
            rest(terminal, 0.3)
            result = model.requests[-1]["messages"][-1]["content"][0]
            assert not result.get("is_error"), result
            yield f"{name}: reply to next request", median(gaps(model)[-ROUNDS:])
        model.script(Say(call("agent", prompt="Look")), "Seen", "DELEGATED")
        press(terminal, "go\r", "DELEGATED")
        rest(terminal, 0.3)
        yield "a subagent: there and back", sum(gaps(model)[-2:])
        model.script(Say(call("bash", command="rm new_*.txt")), "REMOVED")
        press(terminal, "go\r", "REMOVED")
        rest(terminal, 0.3)
        yield "`/undo` of six files", press(terminal, "/undo\r", "new_0.txt")
        rest(terminal, 1)  # A question takes no key that was typed as it appeared.
        terminal.send("\r")
        rest(terminal, 1)
        model.script("REVIEWED")
        yield "`/review`, with a short reply", press(terminal, "/review \r", "REVIEWED")
        rest(terminal, 0.3)
        model.script(words(300))
        yield "`/compact`, with a short summary", press(terminal, "/compact\r", "ompacted")
    repo.git("clean", "-qfd")
    if rg := find_program("rg"):
        search = partial(subprocess.run, [rg, "-c", r"def a\w+_b", repo.path], capture_output=True)
        yield "floor: ripgrep alone", typical(search)
