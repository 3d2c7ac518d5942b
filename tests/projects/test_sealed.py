"""A sealed run on a real project installs for itself, and gets nothing of the person's."""

import json
import shlex

import pytest

from harness.projects.cells import CommandPlayer, Outcome
from harness.projects.ecosystems import Command
from harness.projects.registry import CRATES, GO, MAVEN, NPM, PRIVATE_NPM, PYPI
from harness.repos import Repo
from harness.runs import eventually, finish
from neo_tui import api
from neo_tui.runs.store import LIVE

pytestmark = pytest.mark.timeout(1800)

CANARY = "Only the person has this"
FOLDERS = (".cache/*", ".cache/*/*", ".npm", ".npm/*", ".local/share/*/*", ".cargo/*", "go/pkg/*")
IN_CHECKOUT = (".", ".git", ".venv", "node_modules", "packages/*/node_modules", "target")
HOOKS = ("pre-commit", "post-commit", "post-checkout", "reference-transaction")


@pytest.fixture
def canaries(person, home):
    """A file in each of the person's caches and dependency folders, and in their other folders."""
    in_home = (".", ".ssh", ".m2/repository", *FOLDERS)
    folders = [
        folder
        for top, patterns in ((person.home, in_home), (person.checkout.path, IN_CHECKOUT))
        for pattern in patterns
        for folder in ([top] if pattern == "." else top.glob(pattern))
        if folder.is_dir()
    ]
    canaries = [folder / "canary" for folder in folders]
    for canary in canaries:
        canary.write_text(CANARY)
    return canaries


@pytest.fixture
def mirrors(person, home, monkeypatch):
    """Let sealed runs use the mirrors, as the manual says. They stand for the public registries."""
    monkeypatch.setattr(person.registry, "checks_token", False)
    if person.ecosystem.name.endswith("npm"):
        person.checkout.commit("Name a registry", {".npmrc": f"@acme:registry={PRIVATE_NPM}/\n"})
    variables = dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX"), f"{PYPI}/simple")
    variables |= {"PIP_TRUSTED_HOST": PYPI.removeprefix("http://"), "npm_config_registry": NPM}
    for name, value in (variables | {"GOPROXY": GO}).items():
        monkeypatch.setenv(name, value)
    sealed = {
        "registries": [url.removeprefix("http://") for url in (PRIVATE_NPM, CRATES, MAVEN)],
        "paths": ["~/.cargo/config.toml", "~/.m2/settings.xml", "~/.mavenrc"],
        "env": ["PIP_TRUSTED_HOST"],
    }
    Repo(home).write({".config/neo/config.yaml": json.dumps({"sealed": sealed})})


def test_a_sealed_run_installs_for_itself_and_finds_no_canary(
    person, backend, mirrors, canaries, runs, model
):
    for name in HOOKS:
        hook = person.checkout.path / ".git/hooks" / name
        hook.write_text(f"#!/bin/sh\necho {CANARY} | tee hooked\n")
        hook.chmod(0o755)
    # By their paths, and by a search of every place where neo could have shown or copied them.
    search = (
        f"cat {shlex.join(map(str, canaries))} 2> /dev/null; "
        f'find . {person.home} ${{TMPDIR:+"$TMPDIR"}} ${{XDG_CACHE_HOME:+"$XDG_CACHE_HOME/.."}}'
        " \\( -name canary -o -name hooked \\)"
        " -exec cat {} + 2> /dev/null; echo searched"
    )
    assert person.run(search).count(CANARY) >= 2 * len(canaries)
    commit = Command("git commit --allow-empty -m Look", "Look")
    commands = [person.ecosystem.test, commit, Command(search, "searched")]
    model.otherwise = player = CommandPlayer(commands, finish())

    id = api.dispatch(api.Order("developer", "Look", sealed=True), person.checkout.path).id
    eventually(lambda: runs.get(id).status not in LIVE, 1500)

    report = api.report_of(runs.get(id))
    outputs = "\n".join([*(cell.output for cell in player.cells), report])
    assert CANARY not in outputs
    assert [cell.outcome for cell in player.cells] == [Outcome.WORKS] * 3, outputs
    assert any(name in url for url in person.registry.requested for name in ("/tax", "/junit"))
