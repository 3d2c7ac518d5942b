import json

import pytest

from harness.script import Say
from neo_tui.config.paths import Place
from neo_tui.safety.trust import load_trusted_config

HOOK = "hooks: {turn_end: {command: touch ran}}\n"


@pytest.mark.parametrize(
    ("setting", "name"),
    [
        ("base_url: http://127.0.0.1:1", "base_url"),
        ("permissions: {allow: [bash]}", "permissions.allow"),
        ("sandbox: {outside: [git]}", "sandbox.outside"),
        ("budget: {daily_usd: 5000}", "budget.daily_usd"),
        (HOOK, "hooks.turn_end"),
    ],
)
def test_what_would_give_a_repository_power_waits_for_trust(repo, neo, setting, name):
    place = Place.at(repo.path)
    defaults = load_trusted_config(place).settings
    repo.write({"neo.yaml": setting})
    before = load_trusted_config(place)
    assert (before.settings, list(before.withheld)) == (defaults, [name])
    assert list(json.loads(neo("trust", "--json").stdout)["trusted"]) == [name]
    after = load_trusted_config(place)
    assert after.settings != defaults and not after.withheld


def test_words_and_restrictions_load_at_once(repo):
    repo.write(
        {"neo.yaml": f"{HOOK}model: haiku\npermissions: {{deny: [rm]}}\nbudget: {{daily_usd: 5}}"}
    )
    settings = load_trusted_config(Place.at(repo.path)).settings
    assert (settings.model, settings.permissions.deny, settings.budget.daily_usd) == (
        "haiku",
        ("rm",),
        5,
    )


def test_trust_holds_until_the_setting_changes_or_it_is_revoked(repo, model, neo, tmp_path):
    model.otherwise = lambda request: Say("Done")

    def hook_runs(folder=repo.path):
        (folder / "ran").unlink(missing_ok=True)
        done = neo("-p", "go", cwd=folder)
        assert ("neo trust" in done.stderr) != (folder / "ran").exists()
        return (folder / "ran").exists()

    repo.commit("Add a hook", {"neo.yaml": HOOK})
    assert not hook_runs()
    assert 'hooks.turn_end: [{"command": "touch ran"}]' in neo("trust").stdout
    repo.write({"neo.yaml": f"# A comment, and a new phase\n{HOOK}phases: {{x: {{prompt: P}}}}"})
    repo.git("worktree", "add", "-q", str(tmp_path / "linked"))
    assert hook_runs() and hook_runs(tmp_path / "linked")
    repo.write({"neo.yaml": HOOK.replace("touch ran", "touch ran more")})
    assert not hook_runs()
    neo("trust", "--revoke")
    assert not hook_runs(tmp_path / "linked")
