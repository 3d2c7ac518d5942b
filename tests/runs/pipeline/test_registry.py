import json

import pytest

from neo_tui.config.errors import ConfigError
from neo_tui.config.paths import Project
from neo_tui.runs.pipeline.registry import PipelineRegistry


@pytest.fixture
def library(repo):
    return lambda: PipelineRegistry(Project.at(repo.path))


def test_the_built_in_pipelines_are_valid(library):
    found, problems = library().load_all()
    assert problems == []
    reads = {each.name: each.main.read_only for each in found}
    assert (
        reads.items() >= {"feature": False, "hotfix": False, "refine": True, "audit": True}.items()
    )
    assert all(each.main.description and not each.needs_trust for each in found)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("{run: x, needs: c}\n  c: {run: x}", "steps wait for each other"),
        ("{run: x, needs: b}", "b needs b"),
        ("{run: x, needs: aa}", "no step 'aa' beside b. Did you mean a?"),
        ("{agent: develper}", "no agent 'develper'. Did you mean developer?"),
        ("{pipeline: featur}", "no pipeline 'featur'. Did you mean feature?"),
        ("{pipeline: mine}", "mine calls mine"),
        ("{pipeline: feature, with: {x: y}}", "feature has no argument 'x'"),
        ("{title: Nothing}", "this one has none"),
        ("{run: x, agent: fixer}", "this one has agent and run"),
        ("{run: x, prompt: y}", "`prompt` does not go with `run`"),
        ("{agent: fixer, prompt: '{{ steps.a.sumary }}'}", "Did you mean summary?"),
        (
            "{agent: fixer, prompt: '{{ steps.a.summary }}', needs: []}",
            "only those that it `needs`",
        ),
        ("{agent: fixer, prompt: '{{ args.x }}'}", "no `args.x` here"),
        ("{agent: fixer, prompt: '{{ item }}'}", "no `item` here"),
        ("{agent: fixer, prompt: '{{ goal | upper }}'}", "`goal | upper` is not a name"),
        ("{agent: fixer, prompt: '{{}}'}", "is not a name"),
        ("{agent: fixer, when: steps.a.verdict == aproved}", "never 'aproved'"),
        ("{agent: fixer, for_each: steps.a.tasks}", "no `steps.a.tasks`"),
        ("{run: x, repeat: {until: goal}}", "needs a `at_most`"),
        ("{run: x, repeat: {until: goal, at_most: 99}}", "from 1 to 20"),
        ("{run: 'echo {{ goal }}'}", "never put into a command"),
        ("{agent: fixer, checks: ['test {{args.x}}']}", "never put into a command"),
        ("{run: x, env: {LD_PRELOAD: '{{ goal }}'}}", "LD_PRELOAD decides what runs"),
        ("{agent: reviewer, read_only: false}", "can only narrow"),
        ("{read_only: true, steps: {c: {run: x, read_only: false}}}", "can only narrow"),
        ("{action: land}", "only the built-in pipelines"),
        ("{run: x, when: steps.a.status == failed}", "never 'failed'"),
        ("{agent: fixer, for_each: steps.a.files, prompt: '{{ item.title }}'}", "no `item.title`"),
        ("{agent: fixer, checks: ['']}", "cannot be empty"),
        ("{runs: x}", "Did you mean run?"),
    ],
)
def test_a_mistake_is_refused_with_its_line(define, library, step, words):
    define(f"steps:\n  a: {{agent: reviewer}}\n  b: {step}\n")
    with pytest.raises(ConfigError) as error:
        library().find_agent_or_pipeline("mine")
    assert words in str(error.value)
    assert "mine.yml:3: " in str(error.value) or "mine.yml:4: " in str(error.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "needs `steps`"),
        (
            "args: {n: {type: integer, default: x}}\nsteps: {a: {run: x}}",
            "n must be a whole number",
        ),
        ("args: {n: {required: true, default: x}}\nsteps: {a: {run: x}}", "cannot have a default"),
        ("args: {f: {type: boolean}}\nsteps: {a: {run: x, when: args.f == yes}}", "true, false"),
        ("steps: {a: {run: x}}\nresult: {findings: '{{ steps.a.output }}'}", "is a step's"),
        ("steps: {a.b: {run: x}}", "cannot be a name"),
        ("steps: {a: {run: x}}\nresult: {r: '{{ steps.b.output }}'}", "no `steps.b.output`"),
        ("steps:\n" + "".join(f"  s{n}: {{run: x}}\n" for n in range(201)), "over 200 steps"),
    ],
    ids=range(8),
)
def test_a_mistake_outside_a_step_is_refused_too(define, library, text, words):
    define(text)
    with pytest.raises(ConfigError, match=words):
        library().find_agent_or_pipeline("mine")


def test_a_bad_pipeline_disables_only_itself_and_its_callers(define, neo):
    define("steps: {a: {agent: nobody}}", "bad")
    define("steps: {a: {pipeline: bad}}", "caller")
    define("steps: {a: {run: x}}", "developer")
    define("args: {size: {enum: [s, l], required: true}}\nsteps: {a: {run: x}}", "good")
    listed = neo("pipelines", "--json")
    by_name = {each["name"]: each for each in json.loads(listed.stdout)}
    assert {"good", "feature"} <= by_name.keys() and not {
        "bad",
        "caller",
        "developer",
    } & by_name.keys()
    assert by_name["good"]["source"] == "user" and by_name["good"]["args"]["size"]["required"]
    assert listed.stderr.count("bad.yml:1") == 2 and "an agent named developer" in listed.stderr


def test_a_file_saved_on_windows_is_the_same_pipeline(define, library, home):
    text = "description: Café\nsteps:\n  a:\n    agent: Fixer\n"
    text += "    prompt: |\n      é\n\n      {{ goal }}\n"
    define(text)
    clean = library().find_agent_or_pipeline("mine")
    (home / "neo/pipelines/mine.yml").unlink()
    (home / "neo/pipelines/Mine.YAML").write_text(text, "utf-8-sig", newline="\r\n")
    assert library().find_agent_or_pipeline("MINE") == clean


def test_independent_writers_take_turns_and_readers_do_not(define, library):
    define("""
        steps:
          a: {agent: developer}
          b: {agent: reviewer, needs: []}
          c: {run: x, read_only: false, needs: []}
          d: {agent: developer, read_only: true, needs: []}
    """)
    steps = library().find_agent_or_pipeline("mine").main.steps
    assert {name: step.needs for name, step in steps.items()} == {
        "a": (),
        "b": (),
        "c": ("a",),
        "d": (),
    }


def test_a_repository_needs_trust_to_run_commands_or_to_take_a_known_name(define, repo, library):
    define("steps: {a: {agent: developer}}", "words", repo.path)
    define("steps: {a: {steps: {b: {agent: fixer, checks: make}}}}", "checked", repo.path)
    define("steps: {a: {pipeline: checked}}", "caller", repo.path)
    define("steps: {a: {agent: developer}}", "audit", repo.path)
    assert library().find_agent_or_pipeline("words").needs_trust == {}
    assert library().find_agent_or_pipeline("caller").needs_trust == {"pipelines.checked": ["make"]}
    [agreed] = library().find_agent_or_pipeline("audit").needs_trust["pipelines.audit"]
    assert agreed.startswith("replaces audit")
    define("steps: {a: {agent: fixer}}", "audit", repo.path)
    [changed] = library().find_agent_or_pipeline("audit").needs_trust["pipelines.audit"]
    assert changed != agreed


def test_neither_a_deeper_file_nor_an_agent_takes_a_known_name_unasked(define, repo):
    for folder in (repo.path, repo.path / "sub"):
        define("steps: {a: {agent: developer}}", "feature", folder)
    (repo.path / ".neo/agents").mkdir()
    (repo.path / ".neo/agents/audit.yml").write_text("extends: developer\n")
    library = PipelineRegistry(Project.at(repo.path / "sub"))
    [(name, [power])] = library.find_agent_or_pipeline("feature").needs_trust.items()
    assert name == "pipelines.feature" and power.startswith("replaces feature")
    assert (
        library.find_agent_or_pipeline("epic").needs_trust
        == library.find_agent_or_pipeline("feature").needs_trust
    )
    assert library.find_agent_or_pipeline("audit").source == "bundled"


def test_a_repository_cannot_link_to_a_file_outside_it(repo, library, home):
    (home / "private.yml").write_text("token: abc\n")
    (repo.path / ".neo/pipelines").mkdir(parents=True)
    (repo.path / ".neo/pipelines/link.yml").symlink_to(home / "private.yml")
    with pytest.raises(ConfigError, match="must lie inside it"):
        library().find_agent_or_pipeline("link")
