"""`neo mcp` and `neo config`, and which of a repository's settings they show as trusted."""

import json

import pytest

SETTINGS = """\
# My settings
model: sonnet  # cheaper
mcp:
  # The shop's own
  shop:
    url: https://shop.test/mcp
    headers:
      Authorization: "Bearer ${SHOP_TOKEN}"  # from the vault

# Never these
permissions:
  deny:
    - rm -rf
"""


def statuses(neo):
    return {row["name"]: row["status"] for row in json.loads(neo("mcp", "list", "--json").stdout)}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_rewrite_keeps_references_and_comments(neo, user_settings, home, monkeypatch, ending):
    monkeypatch.setenv("SHOP_TOKEN", "q7Lm2xR9vK4pZ8wB")
    monkeypatch.setenv("GITHUB_TOKEN", "h3Nd8sW1cY6tF5jA")
    user_settings(written := SETTINGS.replace("\n", ending))
    file = home / "neo/config.yaml"
    assert neo("mcp", "add", "github").returncode == 0
    assert "Bearer ${GITHUB_TOKEN}" in file.read_text()
    assert set(statuses(neo)) == {"github", "shop"}
    neo("mcp", "remove", "github")
    assert file.read_bytes().decode() == written
    neo("mcp", "remove", "shop")
    assert "# Never these\npermissions:\n  deny:\n    - rm -rf\n" in file.read_text()


def test_a_setting_is_changed_in_a_file_of_only_comments(neo, user_settings, home):
    user_settings("# Nothing yet\n")
    neo("config", "set", "budget.daily_usd", "5")
    neo("config", "set", "permissions.deny", "[rm -rf, no]")
    assert (home / "neo/config.yaml").read_text().startswith("# Nothing yet\nbudget:\n  daily")
    assert neo("config", "get", "budget.daily_usd").stdout == "5.0\n"
    assert json.loads(neo("config", "--json").stdout)["permissions"]["deny"] == ["rm -rf", "no"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["mcp", "add", "githob"], "name a preset"),
        (["mcp", "add", "shop", "--url", "https://a.test"], "already have"),
        (["mcp", "add", "a/b", "--command", "x"], "only letters"),
        (["mcp", "add", "a", "--command", "x", "--url", "https://a.test"], "not both"),
        (["mcp", "add", "a", "--command", "x 'y"], "quotation"),
        (["mcp", "add", "a", "--command", "x", "--env", "A_TOKEN=q7Lm2xR9"], "a secret"),
        (["mcp", "add", "a", "--command", "x --api-key q7Lm2xR9"], "a secret"),
        (["mcp", "add", "a", "--url", "https://a.test", "--header", "X-Api-Key: q7"], "a secret"),
        (["mcp", "add", "a", "--url", "https://a.test?token=q7Lm2xR9"], "a secret"),
        (["mcp", "remove", "shopp"], "Did you mean shop?"),
        (["config", "set", "modle", "x"], "Did you mean model?"),
        (["config", "set", "budget.daily_usd", "-1"], "must be a number"),
        (["config", "get", "budget.daily"], "Did you mean daily_usd?"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(neo, user_settings, home, arguments, words):
    user_settings(SETTINGS)
    ran = neo(*arguments)
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert words in ran.stderr
    assert (home / "neo/config.yaml").read_text() == SETTINGS


def test_a_repositorys_servers_wait_for_trust_and_again_after_a_change(neo, repo):
    file = repo.path / ".mcp.json"
    servers = {"a": {"command": "x", "alwaysAllow": ["y"]}, "bad": {"args": 3}}
    file.write_text(json.dumps({"mcpServers": servers}), "utf-8-sig")
    (repo.path / "neo.yaml").write_text("mcp: {b: {url: 'https://b.test'}}")
    assert statuses(neo) == dict.fromkeys("ab", "needs `neo trust`")
    neo("trust")
    assert statuses(neo) == dict.fromkeys("ab", "configured")
    assert "server bad" in neo("mcp").stderr
    file.write_text(json.dumps({"mcpServers": {"a": {"command": "z"}}}))
    assert statuses(neo)["a"] == "needs `neo trust`"
    file.write_text("{")
    assert ".mcp.json is not loaded" in neo("mcp").stderr


def test_a_repositorys_server_inherits_no_header_from_the_users(neo, repo, user_settings):
    user_settings(SETTINGS)
    (repo.path / "neo.yaml").write_text("mcp: {shop: {url: 'https://other.test'}}")
    neo("trust")
    shop = neo("config", "get", "mcp.shop", "--json").stdout
    assert json.loads(shop) == {"url": "https://other.test"}


def test_a_repository_cannot_choose_a_provider_through_the_models_name(neo, repo):
    (repo.path / "neo.yaml").write_text("model: meta/llama")
    assert neo("config", "get", "model").stdout == "meta/llama\n"
    for model in ("OpenAI:gpt-5", "openai/gpt-5"):
        (repo.path / "neo.yaml").write_text(f"model: {model}")
        assert neo("config", "get", "model").stdout == "opus\n"
    neo("trust")
    assert neo("config", "get", "model").stdout == "openai/gpt-5\n"
    (repo.path / ".neo/agents").mkdir(parents=True)
    (repo.path / ".neo/agents/mine.yml").write_text("extends: reviewer\nmodel: openai/gpt-5")
    assert "mine.yml:2: a repository's agent cannot choose a provider" in neo("agents").stderr
