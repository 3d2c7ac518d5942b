"""What must not outlive a run, or leave with it."""

import sys

import pytest

from harness.runs import bash, finish, stalled
from harness.script import Say, call
from neo_tui.journal import entries as journal
from neo_tui.runs.store import find_run_by_session, update_run
from neo_tui.store.database import database_path

TOKEN = "q7w3e9r1t5y8u2i6o4p0zx"


def is_stored(words):
    return any(words.encode() in p.read_bytes() for p in database_path().parent.glob("neo.db*"))


@pytest.mark.slow
def test_a_secret_in_the_order_reaches_no_branch_commit_or_report(runs, repo, model, monkeypatch):
    monkeypatch.setenv("SHOP_API_TOKEN", TOKEN)
    model.script(bash("echo hello > hello.txt"), finish(f"Used {TOKEN}"))
    run = runs.start_and_wait("--check", "test -f hello.txt", goal=f"Use {TOKEN} here")
    assert run.status == "completed" and run.result["files"] == ["hello.txt"]
    assert TOKEN not in repo.git("log", "--decorate", run.branch)
    assert TOKEN not in str(runs.json("reports", run.id))
    assert TOKEN not in str(runs.json("logs", "--run", run.id, "--type", "run"))


def test_a_secret_in_a_goal_or_a_nudge_is_not_stored(runs, model, monkeypatch):
    monkeypatch.setenv("SHOP_API_TOKEN", TOKEN)
    model.script(stalled(finish()))
    id = runs.start("--criteria", TOKEN, "--constraint", TOKEN, goal=f"Use {TOKEN} here")
    assert model.stalled.wait(60) and runs.neo("runs", "nudge", id, f"or {TOKEN}").returncode == 0
    assert is_stored(" here") and not is_stored(TOKEN)


@pytest.mark.slow
def test_an_mcp_servers_token_is_not_saved_with_the_run(runs, model, user_settings):
    user_settings(f"mcp:\n  shop:\n    command: {sys.executable}\n    env: {{KEY: {TOKEN}}}\n")
    model.script(finish())
    run = runs.start_and_wait()
    assert run.status == "completed" and not is_stored(TOKEN)


@pytest.mark.slow
def test_a_removed_run_and_its_deleted_session_leave_only_costs(runs, model, neo):
    model.script(
        Say(call("note", kind="progress", text="axolotl note")),
        Say(call("ask", question="axolotl question?")),
        finish("axolotl summary"),
    )
    id = runs.start("--check", "echo axolotl", goal="axolotl goal")
    neo("decision", "answer", runs.wait_for_decision(id).id, "axolotl answer")
    run = runs.wait(id)
    assert f"`neo runs remove {id}`." in neo("sessions", "delete", run.session_id).stderr
    assert is_stored("axolotl")
    assert neo("runs", "remove", id).returncode == 0
    assert not is_stored("axolotl")
    assert len(journal.read(runs.db, "cost", run_id=id)) == 3


@pytest.mark.slow
def test_deleting_a_chat_names_the_runs_that_have_its_words(runs, model, neo):
    model.script("Hello", finish())
    chat, run = runs.json("-p", "Hello")["session_id"], runs.start_and_wait()
    update_run(runs.db, run.id, chat_id=chat)
    told = neo("sessions", "delete", chat).stderr
    assert f"`neo runs remove {run.id}` and `neo sessions delete {run.session_id}`" in told


def test_each_of_a_runs_sessions_leads_back_to_it(runs, model):
    model.script("Hello", finish())
    chat, run = runs.json("-p", "Hello")["session_id"], runs.start_and_wait()
    update_run(runs.db, run.id, session_id="later")
    assert {find_run_by_session(runs.db, id).id for id in (run.session_id, "later")} == {run.id}
    assert find_run_by_session(runs.db, chat) is None


@pytest.mark.slow
def test_a_listing_as_json_holds_nothing_that_a_terminal_obeys(runs, model, neo):
    model.script(finish())
    run = runs.start_and_wait(goal="Café \x9b2J \x1b[31m 🦭")
    printed = neo("runs", "--json").stdout.strip()
    assert printed.isascii() and printed.isprintable()
    assert runs.json("runs") == [shown := runs.json("runs", run.id)]
    assert (shown["title"], shown["result"]) == (run.title, run.result)
