"""A watch that only notifies, and what polling does when GitHub cannot be asked."""

import json
import time

import pytest

from harness.driver import until
from harness.github.routes import refusal
from harness.services import local_daemons
from neo_tui.journal import entries as journal
from neo_tui.runs.store import list_runs
from neo_tui.supervisor.context import DaemonService
from neo_tui.supervisor.watches import polling
from neo_tui.supervisor.watches.polling import poll_watch
from neo_tui.supervisor.watches.store import list_watches


@pytest.mark.slow
def test_it_tells_each_change_once_calls_no_model_and_ends_with_the_pull_request(
    watching, pull, hosted, github, model
):
    pull.comment("From before the watch", "ada")
    watching.add(pull.url)
    pull.comment("Mine")
    pull.review("CHANGES_REQUESTED", "Spell it right", "ada")
    hosted.check(pull.head, "tests", "failure")
    news = watching.look()
    assert "ada requested changes: Spell it right" in news and "failed" in news
    assert "before" not in news and "Mine" not in news
    assert watching.look() == ""

    pull.merge()
    assert "merged" in watching.look()
    (notice,) = watching.inbox
    assert "merged" in notice.question and "Spell it right" in notice.context
    assert list_watches(watching.db) == [] == list_runs(watching.db)
    assert model.requests == [] == github.writes


@pytest.mark.slow
def test_a_quiet_watch_is_polled_less_and_less_often(watching, pull, github):
    watching.add(pull.url)
    waits = []
    for _ in range(6):
        github.requests.clear()
        watching.look()
        waits.append(watching.watch.due_at - time.time())
    assert waits == pytest.approx([60, 120, 240, 480, 600, 600], abs=10)
    assert len(github.requests) == 3

    head = pull.push("More", {"README.md": "theirs"})
    pull.hosted.commit("main", "Clash", {"README.md": "ours"})
    pull.hosted.check(head, "tests", "success")
    news = watching.look()
    assert "conflicts with main" in news and "checks passed" in news
    assert watching.watch.due_at - time.time() <= 30


@pytest.mark.slow
def test_300_comments_are_one_line(watching, pull):
    watching.add(pull.url)
    for number in range(150):
        pull.comment(f"Remark {number}", "bob")
        pull.comment_on("greet.py", 1, f"Nit {number}", "ada")
    assert watching.look() == "acme/shop#1: 300 comments from bob, ada."


@pytest.mark.slow
async def test_a_rate_limit_stops_every_watch_until_it_ends(watching, pull, github, repo):
    watching.add("acme/shop")
    watching.add(pull.url)
    pull.comment("Hello", "ada")
    github.remaining = 0
    github.requests.clear()
    async with local_daemons(
        DaemonService("watches", polling.serve, exclusive=True), repo.path
    ) as start:
        start()
        await until(lambda: journal.read(watching.db, "watch.limited"))
    assert len(github.requests) == 1 and watching.inbox == []
    assert all(each.due_at > github.reset_at for each in list_watches(watching.db))

    github.remaining = 100
    assert "ada wrote: Hello" in watching.look()


@pytest.mark.slow
def test_logged_out_is_said_once_and_nothing_is_lost(watching, pull, github, neo, home):
    watching.add("acme/shop")
    watching.add(pull.url)
    pull.comment("Hello", "ada")
    login = (hosts := home / ".config/gh/hosts.yml").read_text()
    github.log_out()
    for _ in range(2):
        checked = neo("watch", "check")
        assert checked.returncode == 1 and checked.stdout == ""
        assert checked.stderr.count("\n") == 1 and "gh auth login" in checked.stderr
    (notice,) = watching.inbox
    assert notice.context.count("gh auth login") == 1

    hosts.write_text(login)
    assert "ada wrote: Hello" in watching.look()


@pytest.mark.parametrize("verb", [["watch", "add"], ["register-pr", "--from", "ci"]])
def test_without_gh_there_is_one_clear_message(verb, neo, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    added = neo(*verb, "acme/shop#1")
    assert added.returncode == 1 and added.stderr.count("\n") == 1 and "Install" in added.stderr


@pytest.mark.slow
def test_an_outage_is_reported_only_when_it_lasts_and_repeats_no_event(watching, pull, github):
    def fail(method, path):
        if path.endswith("/reviews"):
            raise refusal(502, "Bad Gateway")

    watching.add(pull.url)
    pull.hosted.check(pull.head, "tests", "failure")
    github.before, told = fail, []
    for _ in range(4):
        poll_watch(watching.db, watching.id)
        told.append(len(journal.read(watching.db, "watch.error")))
    assert told == [0, 0, 1, 1] and watching.watch.due_at > time.time() + 400
    github.before = lambda *_: None
    watching.look()
    assert len(journal.read(watching.db, "watch.ci")) == 1


def test_a_release_is_reported_once(watching, hosted):
    hosted.release("v1")
    hosted.release("v2")
    watching.add("acme/shop")
    hosted.release("v3", "Faster")
    assert watching.look() == "acme/shop releases: v3 is out. Faster"
    hosted.releases.pop()
    assert watching.look() == ""


@pytest.mark.slow
def test_a_handoff_only_notifies_and_changes_no_watch(neo, pull, watching):
    handed = neo("register-pr", "acme/shop#1", "--from", "codex", "--note", "Yours", "--json")
    watch = json.loads(handed.stdout)
    assert (watch["mode"], watch["source"], watch["note"]) == ("notify", "codex", "Yours")
    assert "codex handed over acme/shop#1" in watching.inbox[0].question

    assert "waits for your review" in neo("watch", "mode", "ACME/shop#1", "prepare").stdout
    again = json.loads(neo("register-pr", pull.url, "--from", "other", "--json").stdout)
    assert (again["id"], again["mode"], again["source"]) == (watch["id"], "prepare", "codex")
    assert neo("watch", "remove", watch["id"][:3]).returncode == 0
    assert neo("watch", "--json").stdout == "[]\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["acme/shop#9"], "GitHub has no pull request"),
        (["acme/shop#x"], "names no pull request"),
        (["shop"], "names no pull request"),
        (["2"], "is closed"),
        (["acme/shop", "--mode", "autopilot"], "no branch to push to"),
        (["acme/shop", "--mode", "prepare"], "--note"),
        (["1", "--note", "x" * 2_001], "over the limit"),
        (["bob/shop#1", "--mode", "prepare"], "needs a clone"),
    ],
)
def test_a_mistake_adds_nothing(arguments, message, neo, pull, hosted, github):
    hosted.open_pull("greet").close()
    github.fork(hosted, "bob").open_pull("greet")
    added = neo("watch", "add", *arguments)
    assert added.returncode and message in added.stderr and added.stderr.count("\n") == 1
    assert neo("watch", "list", "--all", "--json").stdout == "[]\n"
