"""Values are masked for their names, in any format, and settings and source code are not."""

import re

import pytest

from harness.script import Say, call
from neo_tui.agent.messages import ToolCall
from neo_tui.config.format import one_line
from neo_tui.config.paths import Project
from neo_tui.masking import assignments
from neo_tui.masking.masker import Masker
from neo_tui.masking.patterns import is_secret_variable
from neo_tui.session.call_display import format_call_title
from neo_tui.tools.process import HEAD_BYTES, TAIL_BYTES, OutputBuffer

RANDOM, CHOSEN, WORD = "h7Qm2vXw9LpR4tZc", "Winter2031!", "walrus"


@pytest.fixture
def mask(repo, monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # It quotes the parameters.
    masker = Masker(Project.at(repo.path))
    return lambda text: re.sub(r"\[masked:.*?\]", "…", masker.mask(text))


@pytest.mark.parametrize("value", [RANDOM, CHOSEN])
@pytest.mark.parametrize(
    "form",
    [
        "export DB_PASSWORD='{}'",
        "  password: {}  # live",
        '{{"db": {{"Password":"{}", "Port": 5432}}}}',
        '{{\\"clientSecret\\": \\"{}\\"}}',
        "spring.datasource.password={}",
        'SECRET_KEY: str = "{}"',
        "'password' => '{}',",
        "define('DB_PASSWORD', '{}');",
        "<password>{}</password>",
        '<add key="SmtpPassword" value="{}" />',
        "7\t- name: DB_PASSWORD\n8\t  value: {}",
        "a.txt:7:- name: DB_PASSWORD\n8-  value: {}",
        "a.txt:7-- name: DB_PASSWORD\n8:  value: {}",
        '{{"key": "DB_PASSWORD", "value": "{}"}}',
        "password: >-\n  {}\nport: 1",
        "Server=db;Password={};Database=shop",
        "GET /login?user=ann&password={}&next=home",
        "mysql --password {} shop",
        "DB_PASSWORD={} make test",
        "url: ${{DB_PASSWORD:-{}}}",
        "curl -s -u ann:{} localhost",
    ],
)
def test_a_password_is_masked_in_any_format(mask, form, value):
    assert mask(form.format(value)) == form.format("…")


@pytest.mark.parametrize(
    ("form", "value"),
    [
        ("../other/.env:JWT_SECRET={}", "a few plain words"),
        ("../other/.env:3:DB_PASSWORD={}  # live", "k8;L&m(2"),
        ("../other/config/database.yml:  password: {}", WORD),
        ("DB_PASSWORD={}", "48213957"),
        ("JWT_SECRET={}", "supersecret123"),
        ('  "API_TOKEN={}",', WORD),
        ("      POSTGRES_PASSWORD: {}", WORD),
        ("API_TOKEN={}", "482139570016"),
        ("ALERT_SECRET={}", f"https://hooks.invalid/in/{RANDOM}"),
        ("MAILGUN_KEY={}", RANDOM),
        ("SECRET_KEY={}", f"/{RANDOM}+{RANDOM}"),
        ('api_token = "{} [line cut]', RANDOM),
        ("CS2_RCONPW={}", WORD),
        ("  - DB_PASSWORD=${{DB_PASSWORD:-{}}}", WORD),
        ('token: "{}"', "WalrusMaple5580"),
        ("id-token: {}", "p7g3sridxBta30NijEkr"),
        ("app.properties:db.password = {}", f"#{CHOSEN}"),
        ("LOGIN_PASSWORD={}", "ann:walrus"),
        ("401: the token {} has expired", RANDOM),
    ],
)
def test_a_value_from_another_project_is_masked_by_its_name(mask, form, value):
    assert mask(form.format(value)) == form.format("…")


SETTINGS = [
    "JWT_TOKEN_EXPIRES_IN=86400000",
    "REFRESH_TOKEN_MAX_AGE=2592000000",
    "TOKEN_REFRESH=15 minutes",
    "ACCESS_TOKEN=12h",
    "MAX_TOKEN=40960000",
    "PASSWORD_MIN_LENGTH=12",
    "PRIVATE_KEY=config/jwt/private.pem",
    "SECRET_KEY=/run/secrets/shop2031",
    "TOKEN_URL=https://login.invalid/oauth2/v1",
    "SECRET_ROTATED=2031-01-02T03:04:05Z",
    "USE_PASSWORD=disabled",
]


@pytest.mark.parametrize("line", SETTINGS)
def test_a_number_a_setting_or_a_path_is_no_secret_even_in_an_env_file(repo, mask, line):
    repo.write({".env": line})
    name, value = line.split("=")
    assert mask(f"{line}\nlimit = {value}") == f"{line}\nlimit = {value}"
    assert not is_secret_variable(name, value)


@pytest.mark.parametrize(
    "line",
    [
        "password = request.form2.password",
        "password: str = Field(min_length=8, max_length=128)",
        "  password: hashed",
        "    private_key: Ed25519PrivateKey | None",
        "    ACCESS_TOKEN: Final",
        "    API_KEY=api_key",
        'PAD_TOKEN="[PAD]"',
        '_HEX_PAT = "[0-9A-Fa-f]{1,4}"',
        "secret = md5_digest_2",
        "    SECRET_KEY=read_key(path),",
        "API_KEY: process.env.API_KEY",
        'RESET_PASSWORD = "reset_password"',
        'login(password="newpassword456")',
        'print("password: " + password2 + "!")',
        "if token == T_IDENT2:",
        f'<Row key="{RANDOM}" />',
        f"next_page_token: {RANDOM}",
        "image: valkey:8f1c02ab77d94e35",
        '{"key": "DB_PASSWORD", "value": "${DB_PASSWORD}"}',
        "app.yml:key: SFTP_HTTPD__BINDINGS__0__PORT",
        "site.conf:fastcgi_pass app9:9000;",
        "settings.py:    SECRET_KEY=(str, default),",
        'values.yaml:configFromSecret: "shop-config"',
        "values.yaml:token: $slack-token",
        "values.yaml:credentials: ext:/scripts/auth1.sh",
        "values.yaml:credentials: secret:shop/registry#login",
        "existingSecret: shop-db-2031",
        "DB_PASSWORD=${DB_PASSWORD}",
        'DB_PASSWORD="$$(cat /run/pw)"',
        "it('changes a password: /api/v1/auth/password/change')",
        'locales/de.json:  "password": "Kennwort",',
        "token: oauth2ResponseV2Body",
        "compose.yml:  - HASHED_PASSWORD= #optional",
        ".env:CLIENT_SECRET= # or CLIENT_SECRET_FILE",
        "ci.yml:# AUTHTOKEN only works for one repository",
        "credentials.yaml:    scw-eu-fr-v3:",
        'values.yaml:shopIdSecretKey: "shop-id"',
        "values.yaml:secret: dashboard-auth",
        "bridge.yaml:shared_secret: generate",
        "GPG_PASSPHRASE=chart-signing:passphrase",
        "SLACK_SECRET=YourSlackSecret",
        "CF_API_KEY=YOU_API_KEY",
        "app.yml:appPrivateKey: your key",
    ],
)
def test_source_code_and_references_stay(mask, line):
    assert mask(line) == line


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("backend/.env", "DB_PASSWORD={}"),
        ("a/b/c/.env.production", "MAILGUN_KEY={}"),
        ("config/secrets.yml", "production:\n  mailer: {}\n"),
        ("config/database.yml", "production:\n  password: {}\n"),
        ("config/master.key", "{}\n"),
        ("secrets/db_password.txt", "{}"),
        ("api/appsettings.Development.json", '{{"Db": "Host=db;Password={};Port=1"}}'),
        ("src/main/resources/application-local.properties", "stripe.apiKey={}"),
        (".streamlit/secrets.toml", 'openai = "{}"'),
        ("prod.tfvars", 'db_password = "{}"'),
        ("shop/local_settings.py", "SECRET_KEY = '{}'"),
        (".npmrc", "//registry.invalid/:_authToken={}"),
        (".netrc", "machine a login b password {}"),
        (".pgpass", "db:5432:shop:ann:{}"),
    ],
)
def test_a_value_from_a_file_of_the_workspace_is_masked_without_its_name(repo, mask, name, form):
    repo.write({name: form.format(RANDOM)})
    assert mask(f"sent {RANDOM} to it") == "sent … to it"


def test_a_plain_password_is_masked_only_beside_its_name(repo, mask):
    repo.write({"config/database.yml": f"user: {WORD}\npassword: {WORD}\n"})
    assert mask(f"1\tuser: {WORD}\n2\tpassword: {WORD}") == f"1\tuser: {WORD}\n2\tpassword: …"


@pytest.mark.parametrize(
    "command",
    ["cat ../other/db.yml", "cd ../other && head -5 db.yml | sort", "cat ../other/*.yml", ""],
)
async def test_a_plain_password_is_masked_in_a_file_that_the_call_names(
    repo, model, open_chat, command
):
    (other := repo.path.parent / "other").mkdir()
    (other / "db.yml").write_text(f"password: {WORD}\n")
    reads = call("bash", command=command) if command else call("read_file", path="../other/db.yml")
    model.script(Say(reads), "Done")
    await (driver := open_chat(yolo=True)).say("Look")
    assert "password: [masked:" in driver.results[0].text


def test_a_known_value_is_masked_as_json_writes_it(repo, mask):
    repo.write({".env": f"DB_PASSWORD='{RANDOM}\"\\'"})
    assert mask(f'["{RANDOM}\\"\\\\"]') == '["…"]'


def test_what_a_cut_leaves_of_a_known_value_is_masked(repo, mask):
    repo.write({".env": f"DB_PASSWORD={RANDOM}{RANDOM.swapcase()}"})
    line = f"{'.' * (HEAD_BYTES - 12)}{RANDOM}{RANDOM.swapcase()}{'.' * (TAIL_BYTES - 10)}"
    (capture := OutputBuffer()).add(line.encode())
    assert mask(capture.take()).strip(".") == "…\n[10 bytes left out]\n…"
    assert mask(f"a {RANDOM} [line cut]") == "a … [line cut]"
    assert mask(one_line(f"got {RANDOM}{RANDOM.swapcase()}", 16)) == "got ……"
    assert mask(f"{RANDOM[:8]}, and then…") == f"{RANDOM[:8]}, and then…"


TOKEN = f"ghp_{RANDOM}{RANDOM.swapcase()}3kT9"
KEY_LINES = f"{(RANDOM + RANDOM.swapcase()) * 2}\n{RANDOM}"
# What is around a secret, and the secret.
SHAPES = {
    "token": ("{}", TOKEN),
    "name": ("client_secret: {}", RANDOM),
    "url": ("postgres://shop:{}@db/shop", RANDOM),
    "header": ("Authorization: Bearer {}", RANDOM * 2),
    "key": ("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----", KEY_LINES),
}


def buffered(text):
    buffer = OutputBuffer()
    for start in range(0, len(text), 4_096):
        buffer.add(text[start : start + 4_096].encode())
    return buffer.take()


def pieces_in(text, secret):
    return [secret[at : at + 3] for at in range(len(secret) - 2) if secret[at : at + 3] in text]


@pytest.mark.parametrize("shape", SHAPES)
def test_no_cut_in_long_output_reveals_a_part_of_an_unknown_secret(mask, shape):
    form, secret = SHAPES[shape]
    line = form.format(secret)
    for at in range(0, len(line), 3):
        head, tail = " " * (HEAD_BYTES - at), " " * (TAIL_BYTES - at)
        shown = mask(buffered(f"{head}{line}{' ' * 20_000}{line}{tail}"))
        assert "left out]" in shown and pieces_in(shown, secret) == []


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("read_file", {"path": "a.js"}), ("grep", {"pattern": "^ "}), ("changes", {})],
)
async def test_no_cut_in_a_long_line_reveals_a_part_of_an_unknown_secret(
    repo, model, open_chat, tool, arguments
):
    repo.write({"a.js": f"{' ' * 275}{TOKEN}\n{' ' * 1_975}{TOKEN}\n"})
    model.script(Say(call(tool, **arguments)), "Done")
    await (driver := open_chat()).say("Look")
    shown = driver.results[-1].text
    assert re.search(r"\[masked:GITHUB_TOKEN#\w+\]( \[line cut|… \[)", shown)
    assert RANDOM[:6] not in shown


async def test_the_start_of_an_excerpt_reveals_no_part_of_a_secret(repo, model, open_chat):
    lines = (f"{' ' * 400}{TOKEN}{' ' * gap}needle{' ' * 400}\n" for gap in range(1, 300, 10))
    repo.write({"a.js": "".join(lines)})
    model.script(Say(call("grep", pattern="needle")), "Done")
    await (driver := open_chat()).say("Look")
    shown = driver.results[-1].text
    assert "[line cut] [masked:GITHUB_TOKEN" in shown and pieces_in(shown, TOKEN) == []


@pytest.mark.parametrize("shape", SHAPES)
def test_no_read_of_a_running_job_reveals_a_part_of_an_unknown_secret(mask, shape):
    form, secret = SHAPES[shape]
    text = f"start\n{form.format(secret)}\nend"
    for at in range(len(text)):
        buffer, shown = OutputBuffer(), ""
        for chunk in (text[:at], "", text[at:]):
            buffer.add(chunk.encode())
            shown += mask(buffer.take(is_running=True))
        shown += mask(buffer.take())
        assert shown.startswith("start") and shown.endswith("end")
        assert pieces_in(shown, secret) == []


@pytest.mark.parametrize(
    ("file", "line"), [("db.yml", f"password: {WORD}"), ("a.txt", f"DB_PASSWORD={WORD}")]
)
@pytest.mark.parametrize("pattern", ["before", WORD, "after"])
@pytest.mark.parametrize("tool", ["grep", "bash"])
async def test_a_line_of_context_is_masked_as_a_match_is(
    home, model, open_chat, file, line, pattern, tool
):
    (path := home / file).write_text(f"before: 1\n{line}\nafter: 2\n")
    arguments = {
        "grep": {"pattern": pattern, "path": str(path), "context": 1},
        "bash": {"command": f"grep -HnC1 {pattern} {path}"},
    }
    model.script(Say(call(tool, **arguments[tool])), "Done")
    (driver := open_chat()).answers.append(0)
    await driver.say("Look")
    shown = driver.results[-1].text
    assert "[masked:" in shown and WORD not in shown


KEY_FILE = "a = 1\n" + SHAPES["key"][0].format("\n".join([KEY_LINES[:64]] * 200 + [RANDOM]))


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("read_file", {"path": "deploy.txt", "offset": 100, "limit": 2}),
        ("grep", {"pattern": f"^{RANDOM[:2]}"}),
        ("grep", {"pattern": f"^{RANDOM[:2]}.{{14}}$", "path": "deploy.txt"}),
        ("bash", {"command": "sed -n 5,9p deploy.txt"}),
    ],
)
async def test_the_middle_lines_of_a_private_key_are_masked(
    repo, model, open_chat, tool, arguments
):
    repo.write({"deploy.txt": KEY_FILE})
    model.script(Say(call(tool, **arguments)), "Done")
    await (driver := open_chat()).say("Look")
    shown = driver.results[-1].text
    assert "[masked:PRIVATE_KEY" in shown and pieces_in(shown, RANDOM) == []


async def test_a_hunk_from_the_middle_of_a_private_key_is_masked(repo, model, open_chat):
    repo.commit("Add a key", {"deploy.txt": KEY_FILE})
    lines = KEY_FILE.split("\n")
    lines[100] = lines[100][::-1]
    repo.write({"deploy.txt": "\n".join(lines)})
    model.script(Say(call("changes", base="HEAD")), "Done")
    await (driver := open_chat()).say("Look")
    shown = driver.results[-1].text
    assert "+[masked:PRIVATE_KEY" in shown and pieces_in(shown, RANDOM) == []


def test_a_line_of_the_workspaces_key_is_masked_at_any_width_and_place(repo, mask):
    repo.write({"tls.key": SHAPES["key"][0].format(RANDOM * 5)})
    assert mask(f"web-1 | bad line {RANDOM * 5}.") == "web-1 | bad line …."


@pytest.mark.parametrize("form", ["Host=db;Password={};Port=1", "mysql://root:{}@db/shop"])
def test_a_plain_password_in_the_workspaces_connection_string_is_masked(repo, mask, form):
    repo.write({"app.json": f'"Database": "{form.format(WORD)}"'})
    assert mask(form.format(WORD)) == form.format("…")


@pytest.mark.parametrize("name", ["tls.crt", "storageaccountname"])
def test_a_certificate_or_a_name_in_a_file_of_secrets_stays(repo, mask, name):
    repo.write({"secret.yml": f"{name}: {RANDOM}"})
    assert mask(f"{name}: {RANDOM}") == f"{name}: {RANDOM}"


def test_no_cut_in_a_calls_title_reveals_a_part_of_a_secret(mask):
    for at in range(260, 300):
        title = format_call_title(ToolCall("1", "bash", {"command": f"{'x' * at} {TOKEN}"}), "")
        assert "ghp_" not in mask(title)


async def test_no_cut_in_a_commits_subject_reveals_a_part_of_a_secret(repo, model, open_chat):
    repo.git("switch", "-qc", "feature")
    repo.commit(f"{'x' * 100} {TOKEN}", {"a.js": ""})
    model.script(Say(call("changes")), "Done")
    await (driver := open_chat()).say("Look")
    assert "x [masked:" in driver.results[-1].text


@pytest.mark.parametrize("text", [KEY_FILE, f"a = 1\n\nb = '{TOKEN}'\n"], ids=["key", "token"])
async def test_a_file_whose_secret_was_masked_is_not_overwritten(repo, model, open_chat, text):
    repo.write({"deploy.txt": text})
    write = call("write_file", path="deploy.txt", content="")
    model.script(Say(call("read_file", path="deploy.txt")), Say(write), "Done")
    await open_chat().say("Empty it")
    assert (repo.path / "deploy.txt").read_text() == text


async def test_the_line_that_a_failed_edit_quotes_reveals_no_part_of_one(repo, model, open_chat):
    repo.write({"a.js": f"x  = 1{' ' * 170}{TOKEN}\n"})
    model.script(Say(call("edit_file", path="a.js", old_string="x = 1", new_string="")), "Done")
    await (driver := open_chat()).say("Edit")
    assert "[masked:GITHUB" in driver.results[-1].text and "ghp_" not in driver.results[-1].text


def test_a_run_of_names_is_not_read_again_for_each(mask, monkeypatch):
    read, calls = assignments._parse_assignment, []
    monkeypatch.setattr(
        assignments, "_parse_assignment", lambda *args: calls.append(1) or read(*args)
    )
    mask("token=" * 10_000)
    assert 0 < len(calls) < 200
