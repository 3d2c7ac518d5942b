"""Random turns of shell commands, on files that are copied, linked or both, lose no content."""

import random

import pytest

from neo_tui.repo.checkpoints import disk, scan, snapshots
from neo_tui.repo.checkpoints.prune import prune_store
from neo_tui.repo.checkpoints.scan import ScanLimits
from neo_tui.repo.checkpoints.tree import FolderKind

LARGE = 500
NAMES = ["a", "b", "big", "src/a", "src/big", "out/a", "out/b", "out/in/a", "src", "out", "new"]
COMMANDS = [
    "echo {text} > {one}",
    "echo {text} >> {one}",
    "rm -f {one}; echo {text} > {one}",
    "sed -i 1i{text} {one}",
    "rm -rf {one}",
    "mkdir -p {one}",
    "mv -T {one} {other}",
    "mv -T {one} swap; mv -T {other} {one}; mv -T swap {other}",
    "cp -pT {one} {other}",
    "chmod 750 {one}",
    "ln -fT {one} {other}",
    "ln -sfT nowhere/{other} {one}",
]


@pytest.fixture
def project(repo, monkeypatch):
    """What is large or in `out` has only a link."""
    monkeypatch.setitem(
        snapshots.LIMITS_IN_GIT, FolderKind.BULK, ScanLimits(1_000, saved_bytes=0, seconds=60)
    )
    monkeypatch.setattr(scan, "MAX_FILE_BYTES", LARGE)
    monkeypatch.setattr(disk, "MAX_COPIED_FILE_BYTES", LARGE)
    repo.write({name: name * (LARGE if "big" in name else 1) for name in NAMES[:8]})
    repo.write({".gitignore": "out\n"})
    return repo.path


def random_command(chance):
    one, other = chance.sample(NAMES, 2)
    text = chance.randbytes(chance.choice([4, 4, LARGE])).hex()
    return chance.choice(COMMANDS).format(one=one, other=other, text=text)


def random_script(chance):
    """Some of its commands fail, as `mv` of a missing file does."""
    commands = [random_command(chance) for _ in range(chance.randint(1, 3))]
    return "; ".join(["set +e", *commands, "true"])


def contents(state):
    return {content for _, content in state.values() if isinstance(content, bytes)}


@pytest.mark.parametrize("seed", [0, 1, 2, 24, 65, 124])
def test_undo_and_redo_lose_no_content(project, open_agent, seed):
    chance, agent, history = random.Random(seed), open_agent(project), []
    for _ in range(6):
        before = agent.state()
        changes = [agent.run(random_script(chance)) for _ in range(chance.randint(1, 3))]
        after = agent.state()
        history += changes
        if chance.random() < 0.3:
            agent.checkpoints.close()
            prune_store("1", history)
            agent = open_agent(project)
        plan = agent.plan(*changes)
        has_lost = any(change.lost for change in changes)
        if has_lost:  # The doubted files start unticked.
            plan = agent.checkpoints.plan(changes, plan.doubts)
            if plan.conflicts:  # neo refuses, and changes nothing.
                continue
        undone = agent.checkpoints.apply(plan)
        assert has_lost or agent.state() == before
        assert contents(before) & contents(after) <= contents(agent.state())
        agent.undo(undone)
        assert agent.state() == after
