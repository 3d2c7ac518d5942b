"""Why CI fails on a commit, as Markdown: the checks, the log lines that matter, the commits."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from neo_tui.config.wording import fenced, literal, one_line
from neo_tui.repo.git import Git
from neo_tui.repo.github.checks import Check, read_annotations, read_checks, read_log
from neo_tui.repo.github.gh import Refused
from neo_tui.repo.github.job_log import excerpt
from neo_tui.repo.github.repository import Repository

MOST_EXPLAINED = 6  # checks: a matrix that fails mostly does so for one reason
MOST_LISTED = 30
EVIDENCE_CHARACTERS = 8_000  # for each check


def write_dossier(root: Path, repository: Repository, commit: str, since: str | None) -> str:
    """`commit` must have been fetched. `since` is where its own commits begin, if that is known."""
    checks = read_checks(repository, commit)
    failed = [check for check in checks if check.state == "failed"]
    failed.sort(key=lambda check: check.outcome == "cancelled")  # as a rule, since another failed
    with ThreadPoolExecutor() as pool:
        evidence = pool.map(lambda check: _evidence(repository, check), failed[:MOST_EXPLAINED])
    parts = ["## Failing checks", f"At {commit[:12]}: {tally(checks)}."]
    first_with: dict[str, Check] = {}
    for check, text in zip(failed, evidence, strict=False):
        first = first_with.setdefault(text, check)
        parts += [f"### {_name(check)}: {check.outcome}", literal(one_line(check.url, 300))]
        parts += [fenced(text) if first is check else f"The same as {_name(first)}."]
    if rest := failed[MOST_EXPLAINED:]:
        parts += ["### Others", "\n".join(f"- {_name(c)}: {c.outcome}" for c in rest[:MOST_LISTED])]
    most, span = (MOST_LISTED, f"{since}..{commit}") if since else (10, commit)
    log = Git(root).lines("log", f"-{most}", "--format=%h %s", "--end-of-options", span, "--")
    commits = "\n".join(one_line(line, 120) for line in log)
    return "\n\n".join(filter(None, [*parts, "## Commits, newest first", fenced(commits)]))


def tally(checks: Sequence[Check]) -> str:
    counts = Counter(check.state for check in checks)
    return ", ".join(f"{count} {state}" for state, count in sorted(counts.items())) or "no checks"


def _name(check: Check) -> str:
    return literal(one_line(check.name, 100))


def _evidence(repository: Repository, check: Check) -> str:
    text = "\n\n".join(filter(None, _sources(repository, check))) or "It gives no details."
    half = EVIDENCE_CHARACTERS // 2
    return text if len(text) <= EVIDENCE_CHARACTERS else f"{text[:half]}\n[…]\n{text[-half:]}"


def _sources(repository: Repository, check: Check) -> Iterator[str]:
    yield check.summary[: EVIDENCE_CHARACTERS // 4].strip()
    if check.has_annotations:
        yield "\n".join(one_line(each, 300) for each in read_annotations(repository, check)[:10])
    if check.has_log:
        try:
            yield excerpt(read_log(repository, check))
        except Refused:
            yield "Its log has expired, or your login may not read it."
