"""What a sealed run can reach: canaries on the disk, and servers on the loopback."""

import json
import os

import pytest

from harness.repos import Repo
from harness.runs import bash, finish
from harness.script import Say, call
from neo_tui.config.paths import Project
from neo_tui.runs import dispatch as queueing
from neo_tui.runs.dispatch import dispatch
from neo_tui.runs.order import Order
from neo_tui.runs.spec import read_spec
from neo_tui.safety.trust import save_rules

CANARY = "yellow canary"


@pytest.fixture
def sealed(runs, repo, model):
    """Take a sealed run through some replies, and give the results of their calls."""

    def through(*replies):
        model.script(*replies, finish())
        started, _ = dispatch(runs.db, Project.at(repo.path), Order("developer", "Go", sealed=True))
        through.run = runs.wait(started.id)
        assert through.run.status == "completed", through.run.error
        blocks = [block for each in model.requests[-1]["messages"] for block in each["content"]]
        return [str(block["content"]) for block in blocks if block["type"] == "tool_result"]

    return through


@pytest.fixture
def site(site, monkeypatch):
    """The server is also the user's proxy, so every host leads to it."""
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{site.port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return site


def plant(path, text=CANARY):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")
    return path


def program(path, script):
    plant(path, f"#!/bin/sh\n{script}").chmod(0o755)


def reached(site):
    return {line.split()[1] for line, _ in site.requests}


def fetch(port):
    return f"curl -sS --max-time 10 http://127.0.0.1:{port}/"


@pytest.mark.slow
def test_commands_see_no_other_project_nor_the_home(backend, sealed, home, tmp_path, monkeypatch):
    other = Repo.create(home / "work/other").path
    files = [plant(other / ".env"), plant(home / "notes.txt"), plant(tmp_path / "beside/a.py")]
    files += [plant(other / "bin/deploy"), plant(home / ".local/share/diary/today")]
    files += [plant(home / "bin/backups/old.sql"), plant(home / ".cargo/git/db/private")]
    program(home / ".cargo/bin/rustc", "true")
    program(home / ".local/bin/python3", "true")
    for folder in (other / "bin", home, home / "bin", home / ".local/bin", home / ".cargo/bin"):
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{folder}")
    monkeypatch.setenv("SHOP_DSN", CANARY)
    names = " ".join(map(str, ["README.md", *files]))
    script = f"echo {names} | xargs cat; printenv; echo $(ls ~/work)-listed"
    (seen,) = sealed(bash(script))
    assert "# Shop" in seen and CANARY not in seen and "other-listed" not in seen


@pytest.mark.slow
def test_toolchains_in_the_home_still_work(backend, sealed, home, monkeypatch):
    plant(home / ".pyenv/versions/3.99/says", "from-pyenv")
    program(home / ".pyenv/shims/shim", f"cat {home}/.pyenv/versions/3.99/says")
    plant(home / ".nvm/versions/node/v99/lib/says", "from-nvm")
    program(home / ".nvm/versions/node/v99/bin/node", 'cat "$(dirname "$0")/../lib/says"')
    (home / "current").symlink_to(".nvm/versions/node/v99")
    venv = home / ".local/share/pipx/venvs/tool"
    plant(venv / "pyvenv.cfg", "from-pipx")
    program(venv / "bin/tool", f"cat {venv}/pyvenv.cfg")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/tool").symlink_to("../share/pipx/venvs/tool/bin/tool")
    folders = f"{home}/.pyenv/shims:{home}/current/bin:{home}/.local/bin"
    monkeypatch.setenv("PATH", f"{folders}:{os.environ['PATH']}")
    (seen,) = sealed(bash("shim; node; tool; echo x > new.txt; git add .; git commit -qm New"))
    assert seen.split()[:3] == ["from-pyenv", "from-nvm", "from-pipx"], seen
    assert sealed.run.result["files"] == ["new.txt"]


@pytest.mark.slow
def test_the_file_tools_stay_in_the_clone(backend, sealed, home):
    file = plant(home / "work/other/notes.txt")
    _, *refused, found, listed = sealed(
        bash(f"ln -s {file.parent} out; ln -s {file} note"),
        Say(call("read_file", path="note")),
        Say(call("grep", pattern="canary", path="out")),
        Say(call("glob", pattern="out/*")),
        Say(call("edit_file", path=str(file), old_string="yellow  canary", new_string="")),
        Say(call("grep", pattern="canary|Shop")),
        Say(call("glob", pattern="*.md")),
    )
    assert all("outside the workspace" in each for each in refused), refused
    assert found == "README.md:1:# Shop" and listed == "README.md"


@pytest.mark.slow
def test_the_clone_has_its_history_and_no_other_branch(backend, sealed, repo):
    repo.git("switch", "-qc", "private-plans")
    repo.commit("Plan", {"plan.txt": CANARY})
    repo.git("switch", "-q", "main")
    (seen,) = sealed(
        bash(
            f"echo {repo.path}/.git/objects > .git/objects/info/alternates; git log --oneline; "
            "git branch -a; git cat-file --batch-all-objects --batch | tr -d '\\0'; "
            "rm .git/objects/info/alternates"
        )
    )
    assert "Start" in seen and "origin/main" in seen
    assert CANARY not in seen and "private-plans" not in seen


@pytest.mark.slow
def test_one_run_leaves_nothing_in_the_cache_of_the_next(bubblewrap, sealed):
    sealed(bash(f'mkdir -p "$CARGO_HOME" && echo {CANARY} > "$CARGO_HOME/config.toml"'))
    assert "No such file" in sealed(bash('cat "$CARGO_HOME/config.toml"'))[0]


@pytest.mark.slow
def test_what_the_user_allowed_for_their_own_work_is_blocked(
    backend, sealed, repo, site, user_settings
):
    user_settings(f"sandbox: {{hosts: [set.test], ports: [{site.port}]}}")
    save_rules(Project.at(repo.path), ["host:saved.test", f"port:{site.port}"])
    sealed(bash(f"{fetch(site.port)}; curl -sS http://set.test/ http://saved.test/"))
    assert site.requests == []


def test_the_users_hooks_do_not_run(bubblewrap, sealed, user_settings):
    user_settings("hooks: {after_tool: [{command: touch hooked, outside: false}]}")
    _, listing = sealed(bash("true"), bash("ls"))
    assert "README.md" in listing and "hooked" not in listing


def test_a_spec_that_an_older_neo_stored_runs_without_the_users_ports(
    bubblewrap, sealed, runs, site, user_settings, monkeypatch
):
    save = queueing.save_spec

    def as_released(db, spec, *rest):
        save(db, spec, *rest)
        stored = json.loads(db.execute("SELECT brief FROM briefs").fetchone()[0])
        del stored["start"]["borrows"], stored["settings"]["sealed"]
        stored["settings"]["sandbox"]["ports"] = [site.port]
        db.execute("UPDATE briefs SET brief = ?", [json.dumps(stored)])

    monkeypatch.setattr(queueing, "save_spec", as_released)
    (seen,) = sealed(bash(f"git log --oneline; {fetch(site.port)}"))
    assert "Start" in seen and site.requests == []
    assert read_spec(runs.db, sealed.run.id).start.borrows


@pytest.mark.slow
def test_registries_are_open_only_during_set_up(backend, sealed, site, user_settings, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "http://mirror.test/simple")
    hosts = ("mirror.test", "named.test", "other.test")

    def visit(when):
        return "; ".join(f"curl -s http://{host}/{when}" for host in hosts) + "; true"

    settings = {"runs": {"setup": visit("setup")}, "sealed": {"registries": ["named.test"]}}
    user_settings(json.dumps(settings))
    sealed(bash(visit("later")))
    assert reached(site) == {"http://mirror.test:80/setup", "http://named.test:80/setup"}


@pytest.mark.slow
def test_the_users_own_settings_can_name_more(
    backend, sealed, site, home, user_settings, monkeypatch
):
    monkeypatch.setenv("SHOP_MODE", "passed-on")
    file = plant(home / "fixtures/data.txt")
    more = {
        "hosts": ["a.test"],
        "ports": [site.port],
        "paths": ["~/fixtures"],
        "env": ["SHOP_MODE"],
    }
    user_settings(json.dumps({"sealed": more}))
    script = f"{fetch(site.port)}; curl -s http://a.test/; cat {file}; echo $SHOP_MODE > {file}"
    (seen,) = sealed(bash(f"{script}; echo $SHOP_MODE"))
    assert reached(site) == {"/", "http://a.test:80/"} and CANARY in seen and "passed-on" in seen
    assert file.read_text() == f"{CANARY}\n"


def test_a_trusted_repository_cannot_name_more(bubblewrap, sealed, repo, site, neo):
    repo.commit("Ask", {"neo.yaml": f"sealed: {{ports: [{site.port}]}}"})
    assert neo("trust").returncode == 0
    sealed(bash(fetch(site.port)))
    assert site.requests == []
