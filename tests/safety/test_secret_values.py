import pytest

from neo_tui.masking.patterns import is_distinctive, is_secret_variable

NOISE = "".join(f"{letter}{number}{letter.upper()}" for number, letter in enumerate("qwzrtpsdfg"))
TOKEN = "ghp" + "_" + NOISE + NOISE[:6]


@pytest.mark.parametrize(
    "name",
    [
        "GITHUB_TOKEN",
        "AWS_SECRET_ACCESS_KEY",
        "NPM_TOKEN",
        "PGPASSWORD",
        "STRIPE_API_KEY",
        "MYSQL_PWD",
        "DB_PASS",
        "SECRET_KEY_BASE",
        "TF_TOKEN_app_terraform_io",
        "npm_config__authToken",
    ],
)
@pytest.mark.parametrize("value", ["postgres", NOISE, "/" + NOISE + NOISE])
def test_a_variable_named_as_a_secret_is_one(name, value):
    assert is_secret_variable(name, value)


@pytest.mark.parametrize(
    "assignment",
    [
        "PWD=/srv/shop",
        "OLDPWD=/srv",
        "SSH_AUTH_SOCK=/tmp/agent.1",
        "GIT_ASKPASS=askpass",
        "TOKENIZERS_PARALLELISM=false",
        "KEYTIMEOUT=1",
        "GPG_KEY_ID=3AA5C34371567BD2",
        "GPG_KEY=3AA5C34371567BD2",
        "GIT_CONFIG_KEY_0=core.pager",
        "PASSWORD_STORE_DIR=passwords",
        "GOOGLE_APPLICATION_CREDENTIALS=/etc/shop/account.json",
        "HF_HUB_DISABLE_IMPLICIT_TOKEN=1",
        "MAX_THINKING_TOKENS=32000",
        "ACCESS_TOKEN_TTL=3600",
        "SORT_KEY=created_at",
        "GITHUB_TOKEN=",
        f"NEXT_PUBLIC_API_KEY={NOISE}",
        f"DATABASE_URL=postgres://shop:{NOISE}@db/shop",
        f"PIP_INDEX_URL=https://shop:{TOKEN}@index.invalid/simple",
    ],
)
def test_a_setting_that_tools_need_is_no_secret(assignment):
    assert not is_secret_variable(*assignment.split("=", 1))


def test_a_token_is_a_secret_under_any_name():
    assert is_secret_variable("CI_ARGUMENTS", f"--with {TOKEN}")
    assert is_secret_variable("DEPLOY", "-----BEGIN " + f"PRIVATE KEY-----\n{NOISE}")


def test_a_name_that_ends_in_key_is_judged_by_its_value():
    assert is_secret_variable("MAILGUN_KEY", NOISE)
    assert not is_secret_variable("MAILGUN_KEY", "primary")


@pytest.mark.parametrize("value", [NOISE, NOISE[:9], "Winter2031!", "plum-anvil-orbit-lantern"])
def test_a_value_that_is_hard_to_guess_is_distinctive(value):
    assert is_distinctive(value)


@pytest.mark.parametrize(
    "value",
    [
        "postgres",
        "changeme",
        "password123",
        "P@ssw0rd",
        "development",
        "a-long-secret-key-for-the-tests",
        "your-api-key-1",
        "${VAULT_VALUE}",
        "<paste it here>",
        "00000000",
        "q1Z",
    ],
)
def test_a_value_that_any_file_may_hold_is_not_distinctive(value):
    assert not is_distinctive(value)
