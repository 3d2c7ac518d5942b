"""Why a round's work needs the person's word before it leaves the machine."""

from neo_tui.repo.github.pulls import PullRequest, default_branch
from neo_tui.runs.clone.start import Start
from neo_tui.supervisor.watches.look import Look

# CI runs these with the repository's secrets, and neo heeds the others.
_POWERFUL = (
    *(".github/", ".gitlab-ci.yml", ".circleci/", ".buildkite/", "**/Jenkinsfile"),
    *("**/neo.yaml", "**/.neo/**", "**/.mcp.json", ".gitmodules"),
)


def hold_on(look: Look, pull: PullRequest, start: Start, reply: str) -> str | None:
    if look.watch.mode != "autopilot":
        return f"The watch's mode is {look.watch.mode}."
    source = pull.head_repository
    if source is None:
        return "The fork that it came from was deleted."
    # Whoever wrote the code that the agent has read and run could have told it anything.
    if pull.is_from_fork and not look.writers({source.owner}):
        return f"It comes from the fork of {source.owner}, who has no write access."
    if start.tip() != start.base and pull.branch == default_branch(source):
        return f"{pull.branch} is the default branch of {source}."
    if look.masker.holds_secret(reply):
        return "The reply held a secret, which is masked."
    return _hold_on_commits(look, start)


def _hold_on_commits(look: Look, start: Start) -> str | None:
    git, own = start.git, f"{start.base}..{start.tip()}"
    # The clone has the person's branches, with what they have not published.
    only_own = ("--no-merges", own, "--not", f"--exclude={start.branch}", "--branches", "--")
    if git.lines("rev-list", *only_own) != git.lines("rev-list", own, "--"):
        return "It brings in commits from another branch."
    paths = (f":(top,glob){path}" for path in _POWERFUL)
    if changed := git.records("diff", "--name-only", "--no-renames", own, "--", *paths):
        return f"It changes {changed[0]}, which says what CI or neo may run."
    log = git.run("log", "--patch", "--text", "--unified=0", "--format=%w(0,1,1)%an %B", own, "--")
    lines = log.decode(errors="replace").split("\n")
    added = "\n".join(line for line in lines if line.startswith(("+", " ")))
    if look.masker.mask(added) != added:
        return "Its commits seem to hold a secret."
    return None
