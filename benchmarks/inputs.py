"""Sessions and repositories of any size, from a seed that changes with each run."""

import random
import string
from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate
from pathlib import Path

from harness.repos import Repo
from neo_tui.agent.messages import Prompt, Reply, ToolResult, text_block
from neo_tui.config.paths import Place
from neo_tui.session.entries import Entry, Opening
from neo_tui.session.log import Log
from neo_tui.store.database import Database

chance = random.Random()
# By rank: as in real text, the nth word is 1/n as common as the first.
WORDS = [
    "".join(chance.choices(string.ascii_lowercase, k=chance.randint(3, 9))) for _ in range(50_000)
]
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def words(count: int) -> str:
    return " ".join(chance.choices(WORDS, cum_weights=_WEIGHTS, k=count))


def markdown() -> str:
    code = "\n".join(f"    {words(1)} = load({words(1)!r})  # {words(2)}" for _ in range(4))
    table = "\n".join(f"| {words(1)} | {words(3)} |" for _ in range(3))
    return (
        f"## {words(3)}\n\n{words(30)} **{words(2)}** `{words(1)}` {words(15)}.\n\n"
        f"- {words(8)}\n- {words(8)}\n\n| Name | Note |\n|---|---|\n{table}\n\n"
        f"```python\ndef f():\n{code}\n```\n\n"
    )


def _rounds(messages: int) -> Iterator[Entry]:
    for number in range(messages // 4):
        typed, id = words(12), f"call_{number}"
        yield Prompt([text_block(typed)], typed)
        yield Reply(
            [{"type": "tool_use", "id": id, "name": "grep", "input": {"pattern": words(2)}}]
        )
        yield ToolResult(id, "grep", words(180), summary="9 matches")
        yield Reply([text_block(markdown())])


def save_session(db: Database, folder: Path, messages: int, last_words: str = "") -> str:
    ending = [Reply([text_block(last_words)])] * bool(last_words)
    with closing(Log(db, Place.at(folder), "opus")) as log:
        log.append([Opening("system", [], str(folder)), *_rounds(messages), *ending])
    return log.id


def repository(path: Path, files: int) -> Repo:
    """Nested as real projects are: a few folders at the top, and more at each level below."""
    repo, folders = Repo.create(path), [""]
    for _ in range(files // 12):
        parent = chance.choice(folders[: max(8, len(folders) // 6)])
        folders.append(f"{parent}{chance.choice(WORDS)}/")
    names = (f"{chance.choice(folders)}{chance.choice(WORDS)}_{n}.py" for n in range(files))
    repo.commit("Start", {"README.md": "# Sample\n", **{name: f"# {name}\n" for name in names}})
    return repo
