import pytest

from neo_tui.config.paths import Project
from neo_tui.config.settings import Permissions
from neo_tui.safety.actions import Allow, Ask, CommandAction, Confinement, Grant
from neo_tui.safety.gate import Gate
from neo_tui.safety.needs import Needs
from neo_tui.safety.rules import LANDLOCK_RULE

DESTRUCTIVE = {
    "git push": [
        *("--force", "-f", "-uf origin main", "origin main --forc", "--force-with-lease=main"),
        *("origin +main", "origin :old", "origin --delete old", "-d origin old", "--del origin a"),
        *("--mirror", "--mir", "--prune origin", "-o -- --force", "origin *", "--no-verify"),
        *("--receive-pack=./f", "--exec ./f", "planted main", "https://shop.test/x main"),
        *("-o origin planted", "host:repo", "origin 'refs/heads/*:refs/heads/*'"),
    ],
    "git stash": ["clear", "drop", "drop stash@{1}", "-q drop", "c*"],
    "git branch": ["-D old", "-df old", "--delete --force old", "-f main HEAD~1", "-M a main"],
    "git tag": ["-d v1", "-af v1 -m x", "--del v1"],
    "git reset": ["--hard", "--har HEAD", "HEAD~3", "--soft origin/main"],
    "git checkout": [".", "-- f", "main f", "-f main", "-B main", "src", "'*.py'"],
    "git switch": ["-C main", "--discard-changes main", "-f main"],
    "git restore": ["f", "--staged --worktree f", "-SW f", "-S --no-staged f", "-s HEAD~1 f"],
    "git commit": ["--amend", "--amen -m x", "-anm x"],
    "git clean": ["-fdx", "--force"],
    "git fetch": ["origin +main:main", "--force origin main:main", "--upload-pack=./f"],
    "git rebase": ["-x ./f main", "--exec=./f main"],
    "git worktree": ["remove ../other"],
    "git reflog": ["expire --expire=now --all"],
    "git gc": ["--prune=now"],
    "git remote": ["remove origin", "set-url origin x"],
    "git p": ["--force"],
    "git sync": ["--force"],
    "git": [
        *("update-ref -d refs/heads/a", "filter-branch", "prune", "rebase main", "config a.b c"),
        *("-c alias.x='push -f' x", "-c remote.origin.mirror=true push", "-C src status"),
        *("--no-pager stash clear", "wipe", "WIPE", "again", "p -f", "sync"),
    ],
    "gh": ["repo delete a/b", "-R a/b release delete v1", "pr merge 1", "auth token"],
    "gh pr merge": ["1 --admin", "-d 1"],
    "gh api user": ["-X DELETE", "--method=PATCH", "-f name=x"],
    "docker": ["rm -f db", "system prune", "volume rm data", "run -v /:/host alpine"],
    "docker run": ["--privileged alpine", "--volume=/etc:/x alpine", "--mount type=bind alpine"],
    "docker compose": ["down -v", "-f f down --volumes", "rm", "down --rmi all"],
    "rm": ["-rf src", "-fR src", "src --recur", ".git/index"],
    "rm -rf": [".git", "./.git/", "src/../.GIT"],
    "mv": [".git old"],
    "env git push": ["--force"],
    "find .": ["-delete"],
    "rsync": ["-a --delete src/ host:src"],
    "ssh": ["-o ProxyCommand=./f host"],
    "kubectl": ["-n prod delete pod a"],
}
EVERYDAY = {
    "git push": ["", "-u origin main", "origin HEAD:main", "--follow-tags", "-u origin v1.2:docs"],
    "git stash": ["", "push -m wip", "pop", "-u", "apply"],
    "git branch": ["new", "-d merged", "-m old new", "--format=x"],
    "git commit": ["-am 'Drop --force'", "-m '- new line'", "-mnew", "--allow-empty -m x"],
    "git checkout": ["main", "-b fix main", "-bfix"],
    "git restore": ["--staged f"],
    "git reset": ["", "HEAD f", "f"],
    "git clean": ["-n"],
    "git fetch": ["--prune", "origin main"],
    "git add": ["*", "-f f"],
    "git": ["p", "--no-pager tag v1", "-c user.name=A commit -m x", "rm src/*.py"],
    "gh": ["pr create --title delete", "pr view 1", "api user"],
    "docker": ["run --rm alpine rm a", "compose run app pytest -v", "compose down", "ps -a"],
    "rm": ["f", "-f f"],
}


@pytest.fixture
def verdicts(shop, repo):
    """The verdicts under one rule, given as `git:`, as `outside:`, and plainly with no sandbox."""
    repo.git("remote", "add", "origin", "https://shop.test/shop")
    repo.write({"planted/HEAD": ""})
    aliases = {"p": "push", "wipe": "stash clear", "again": "wipe", "sync": "!git push"}
    for name, value in aliases.items():
        repo.git("config", f"alias.{name}", value)

    def verdicts(rule, command):
        found = []
        for kind in ("git:", "outside:", ""):
            gate = Gate(Project.at(shop), Permissions())
            gate.allow([kind + rule])
            confinement = Confinement.FULL if kind else Confinement.NONE
            found.append(gate.judge("bash", CommandAction(command, Needs(), confinement), Grant()))
        return found

    return verdicts


@pytest.mark.parametrize("rule", DESTRUCTIVE)
def test_a_destructive_form_asks_again_and_offers_no_rule(verdicts, rule):
    for rest in DESTRUCTIVE[rule]:
        for verdict in verdicts(rule, f"{rule} {rest}"):
            assert isinstance(verdict, Ask) and verdict.rules == (), rest
            assert "only a rule that names it" in verdict.reason, rest


@pytest.mark.parametrize("rule", EVERYDAY)
def test_an_everyday_form_stays_quiet(verdicts, rule):
    for rest in EVERYDAY[rule]:
        assert verdicts(rule, f"{rule} {rest}") == [Allow()] * 3, rest


@pytest.mark.parametrize(
    ("rule", "covered", "other"),
    [
        ("git push --force", "origin +main", "origin :old"),
        ("git push --force-with-lease", "origin main", "-f"),
        ("git rebase", "main", "-x ./f main"),
        ("git p -f", "origin main", "--mirror"),
        ("docker compose down -v", "--volumes", "--rmi all"),
        ("gh api -X GET", "user", "user -X DELETE"),
        ("rm -rf", "build", ".git"),
    ],
)
def test_a_rule_that_names_a_form_covers_that_form_alone(verdicts, rule, covered, other):
    assert verdicts(rule, f"{rule} {covered}") == [Allow()] * 3
    assert Allow() not in verdicts(rule, f"{rule} {other}")


def test_the_first_question_offers_a_rule_only_if_it_would_cover_the_command(shop):
    def offered(command):
        action = CommandAction(command, Needs(git=True), Confinement.FULL)
        return Gate(Project.at(shop), Permissions()).judge("bash", action, Grant()).rules

    assert offered("git rebase main") == ("git:git rebase",)
    assert offered("git stash clear") == ()


@pytest.mark.parametrize("file", ["--body-file .env", "--body-file=docs/notes.txt", "-F../f"])
def test_an_outside_rule_sends_no_guarded_file_along(verdicts, shop, file):
    (shop.parent / "f").write_text("")
    assert isinstance(verdicts("gh pr create", f"gh pr create {file}")[1], Ask)
    assert verdicts("gh pr create", "gh pr create --body-file f")[1] == Allow()


@pytest.mark.parametrize(
    ("command", "verdict"),
    [("git stash clear", Ask), ("sh -c 'rm -rf .git'", Ask), ("rm -rf src; git stash", Allow)],
)
def test_a_sandbox_that_cannot_guard_git_asks_before_history_is_destroyed(shop, command, verdict):
    gate = Gate(Project.at(shop), Permissions())
    gate.allow([LANDLOCK_RULE])
    action = CommandAction(command, Needs(), Confinement.PARTIAL)
    assert isinstance(gate.judge("bash", action, Grant()), verdict)
