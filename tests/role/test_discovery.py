import pytest
from msgspec.structs import replace

from neo_tui.config.errors import UsageError
from neo_tui.config.paths import Project
from neo_tui.session.roles import load_roles
from neo_tui.session.tools import tool_factories

NEW = "description: Writes docs\nprompt: Write docs.\n"


@pytest.fixture
def load(repo, home):
    def load(files=None, own=None):
        for folder, written in ((repo.path / ".neo/agents", files), (home / "neo/agents", own)):
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in (written or {}).items():
                (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_roles(Project.at(repo.path))

    return load


def test_only_the_developer_and_the_fixer_write(load):
    roles = load()
    assert {role.name: (role.read_only, role.result) for role in roles.found.values()} == {
        "architect": (True, "plan"),
        "developer": (False, "change"),
        "explorer": (True, "change"),
        "fixer": (False, "change"),
        "refiner": (True, "plan"),
        "reviewer": (True, "findings"),
        "scout": (True, "findings"),
    }
    assert roles.problems == []
    assert (roles.found["scout"].max_findings, roles.found["scout"].decide_on) == (20, "critical")


def test_no_prompt_names_a_tool_that_its_role_lacks(load):
    for role in load().found.values():
        named = {
            tool for tool in (*tool_factories(), "finish", "note") if f"`{tool}`" in role.prompt
        }
        assert named <= set(role.tools), role.name


def test_the_built_in_agents_name_only_tools_that_there_are(load):
    assert {tool for role in load().found.values() for tool in role.tools} <= set(tool_factories())


def test_the_user_and_then_the_repository_change_a_built_in_field_by_field(load):
    before = load().found["reviewer"]
    own = {"reviewer.yml": "model: haiku\npromptAppend: Mine."}
    after = load({"Reviewer.yaml": "promptAppend: Ours."}, own).found["reviewer"]
    prompt = f"{before.prompt}\n\nMine.\n\nOurs."
    assert after == replace(before, model="haiku", prompt=prompt, source="repository")


def test_a_file_extends_one_that_sorts_after_it(load):
    roles = load({"a.yml": "extends: Z\nmodel: haiku", "z.yml": "extends: scout\nmaxFindings: 5"})
    assert roles.found["a"] == replace(
        roles.found["scout"], name="a", model="haiku", max_findings=5, source="repository"
    )


def test_a_new_agent_is_read_only_until_it_says_otherwise(load):
    found = load({"a.yml": NEW, "b.yml": NEW + "sandbox: writable"}).found
    assert found["a"].read_only and "edit_file" not in found["a"].tools
    assert not found["b"].read_only and "edit_file" in found["b"].tools


def test_a_reviewer_cannot_lose_the_means_to_report(load):
    assert load({"reviewer.yml": "tools: [grep]"}).found["reviewer"].tools == ("grep", "findings")


@pytest.mark.parametrize(("name", "key"), [("docs.md", ""), ("voice.md", "prompt: ./voice.md")])
def test_a_prompt_file_reads_the_same_however_it_was_saved(load, name, key):
    roles = load({"docs.yml": f"\ufeffdescription: x\r\n{key}", name: "\ufeffCafé\r\nmenu\r\n"})
    assert roles.found["docs"].prompt == "Café\nmenu"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (NEW + "tools: [grpe]", ":3: an agent can have no tool 'grpe'. Did you mean grep?"),
        (NEW + "tools: [edit_file]", ":3: edit_file needs `sandbox: writable`."),
        (NEW + "promptapend: x", ":3: unknown key `promptapend`."),
        (NEW + "result: poem", ":3: `result` must be one of"),
        (NEW + "extends: developr", ":3: there is no agent 'developr' to extend. Did you mean"),
        ("description: x\nprompt: gone.md", ":2: there is no file gone.md."),
        ("description: x", ":1: it needs a `prompt`, or bad.md beside it."),
        ("prompt: x", ":1: it needs a `description`"),
        ("prompt: x\ndescription: " + "x" * 201, ":2: it needs a `description` of at most 200"),
        ("a: [", ":1: not valid YAML"),
        ("", ":1: the file sets nothing."),
    ],
)
def test_a_bad_file_disables_only_itself_and_is_named_with_its_line(load, text, problem):
    roles = load({"bad.yml": text, "good.yml": NEW})
    assert "good" in roles.found and "bad" not in roles.found
    (reported,) = roles.problems
    assert f"bad.yml{problem}" in reported


@pytest.mark.parametrize(("text", "problem"), [(b"caf\xe9", "UTF-8"), ("x" * 100_001, "100 KB")])
def test_a_prompt_that_cannot_be_used_is_refused(load, text, problem):
    assert problem in load({"a.yml": "description: x", "a.md": text}).problems[0]


def test_no_file_is_passed_over_without_a_word(load):
    roles = load({"developer.yml": "# To do\n", "DOCS.YML": NEW}, own={"critic.md": "Be harsh."})
    assert "docs" in roles.found
    stray, empty = roles.problems
    assert "critic.md: it needs critic.yml beside it" in stray
    assert "developer.yml:1: the file sets nothing" in empty


async def test_a_bad_file_is_named_in_a_resumed_chat_too(load, model, open_chat):
    model.script("One", "Two")
    first = open_chat()
    await first.say("hello")
    await first.chat.close()
    load({"bad.yml": ""})
    resumed = open_chat(first.id)
    await resumed.say("again")
    assert "bad.yml:1" in resumed.alerts[0]


def test_a_circle_of_extends_disables_its_members(load):
    roles = load({"a.yml": "extends: b", "b.yml": "\nextends: a", "good.yml": NEW})
    assert roles.found.keys() & {"a", "b", "good"} == {"good"}
    assert "b.yml:2: `extends: a` forms a cycle." in roles.problems[1]


def test_two_files_cannot_share_a_name(load):
    assert "a.yaml has the same name" in load({"a.yml": NEW, "a.yaml": NEW}).problems[0]


@pytest.mark.parametrize("text", ["sandbox: writable", "extends: developer", "result: change"])
def test_a_repository_cannot_change_what_callers_of_a_built_in_rely_on(load, text):
    before = load().found["reviewer"]
    roles = load({"reviewer.yml": text})
    assert roles.found["reviewer"] == before
    assert "Give this agent another name" in roles.problems[0]


@pytest.mark.parametrize("inside", [False, True])
def test_a_repository_cannot_link_a_prompt_to_a_private_file(load, repo, home, inside):
    private = repo.path / ".env" if inside else home / "diary.md"
    private.write_text("private")
    load({"a.yml": "description: x"})
    (repo.path / ".neo/agents/a.md").symlink_to(private)
    roles = load()
    assert "a" not in roles.found
    assert "not to a .md file inside the repository" in roles.problems[0]


def test_the_users_own_prompt_may_link_anywhere(load, home):
    (home / "dotfile").write_text("Mine.")
    load(own={"a.yml": "description: x"})
    (home / "neo/agents/a.md").symlink_to(home / "dotfile")
    assert load().found["a"].prompt == "Mine."


def test_a_name_is_found_in_any_case_and_a_wrong_one_gets_the_nearest(load):
    assert load().named("Scout").name == "scout"
    with pytest.raises(UsageError, match="Did you mean fixer"):
        load().named("fixr")
