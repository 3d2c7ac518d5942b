"""A Markdown report on why CI fails on a commit, with the relevant lines of each job's log."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise
from pathlib import Path

from neo_tui.config.format import code_fence, escape_markdown, one_line
from neo_tui.config.printable import printable
from neo_tui.repo.git import Git
from neo_tui.repo.github.checks import CiCheck, read_annotations, read_checks, read_log
from neo_tui.repo.github.gh import GitHubRefused
from neo_tui.repo.github.repository import Repository

TAIL_LINES = 30  # lines before the failure, where most tools sum up
MAX_ERROR_LINES = 15
LINES_BEFORE, LINES_AFTER = 4, 5  # lines around an error line
LINE_LENGTH = 300

_ERROR, _STEP = "##[error]", "##[group]Run "
_TIMESTAMP = re.compile(r"\A\d{4}-\d\d-\d\dT[\d:.]+Z ?")
_ERROR_LINE = re.compile(
    r"##\[error\]|\b(FAIL|FAILED|ERROR|FATAL|panicked|Traceback)\b|^E {2,}|^\s*(not ok|[✕✗×●]) "
    r"|\b([Ee]rror|fatal|panic)(\[\w+\]| [A-Z]+\d+)?:|(Error|Exception):|npm ERR!"
)

MAX_EXPLAINED_CHECKS = 6  # checks: a matrix that fails mostly does so for one reason
MAX_LISTED = 30
MAX_DETAIL_CHARACTERS = 8_000  # for each check


def excerpt_log(log: str) -> str:
    """Return the failed step's command, its first errors with context, and its last lines."""
    lines = _failed_step(log.rstrip().split("\n"))
    errors = (at for at, line in enumerate(lines) if _ERROR_LINE.search(_clean_line(line)))
    kept = {0, *range(len(lines) - TAIL_LINES, len(lines))}
    for at in islice(errors, MAX_ERROR_LINES):
        kept.update(range(at - LINES_BEFORE, at + LINES_AFTER + 1))
    shown = []
    for before, at in pairwise([-1, *sorted(at for at in kept if 0 <= at < len(lines))]):
        if at - before > 1:
            shown.append(f"[… {at - before - 1:,} more]")
        shown.append(_clean_line(lines[at]).removeprefix("##[group]"))
    return "\n".join(line for line in shown if line != "##[endgroup]")


def _failed_step(lines: list[str]) -> list[str]:
    """Return the step of the first error, without its clean-up. With no error, return all lines."""
    errors = [at for at, line in enumerate(lines) if _ERROR in line]
    if not errors:
        return lines
    steps = [at for at, line in enumerate(lines) if _STEP in line]
    start = max((at for at in steps if at < errors[0]), default=0)
    end = min((at for at in steps if at > errors[0]), default=len(lines))
    return lines[start : max(at for at in errors if at < end) + 1]


def _clean_line(line: str) -> str:
    """Strip the timestamp, keep only a progress bar's last state, and limit the length."""
    text = _TIMESTAMP.sub("", line).rstrip().rpartition("\r")[2]
    return printable(text[: 4 * LINE_LENGTH])[:LINE_LENGTH]


def build_ci_report(root: Path, repository: Repository, commit: str, since: str | None) -> str:
    """Report on `commit`, which must be fetched.

    `since` is where its own commits begin, if known.
    """
    checks = read_checks(repository, commit)
    failed = [check for check in checks if check.state == "failed"]
    failed.sort(key=lambda check: check.outcome == "cancelled")  # as a rule, since another failed
    with ThreadPoolExecutor() as pool:
        evidence = pool.map(
            lambda check: _read_failure_details(repository, check), failed[:MAX_EXPLAINED_CHECKS]
        )
    parts = ["## Failing checks", f"At {commit[:12]}: {format_check_counts(checks)}."]
    first_with: dict[str, CiCheck] = {}
    for check, text in zip(failed, evidence, strict=False):
        first = first_with.setdefault(text, check)
        parts += [
            f"### {_format_check_name(check)}: {check.outcome}",
            escape_markdown(one_line(check.url, 300)),
        ]
        parts += [
            code_fence(text) if first is check else f"The same as {_format_check_name(first)}."
        ]
    if rest := failed[MAX_EXPLAINED_CHECKS:]:
        parts += [
            "### Others",
            "\n".join(f"- {_format_check_name(c)}: {c.outcome}" for c in rest[:MAX_LISTED]),
        ]
    most, span = (MAX_LISTED, f"{since}..{commit}") if since else (10, commit)
    log = Git(root).lines("log", f"-{most}", "--format=%h %s", "--end-of-options", span, "--")
    commits = "\n".join(one_line(line, 120) for line in log)
    return "\n\n".join(filter(None, [*parts, "## Commits, newest first", code_fence(commits)]))


def format_check_counts(checks: Sequence[CiCheck]) -> str:
    counts = Counter(check.state for check in checks)
    return ", ".join(f"{count} {state}" for state, count in sorted(counts.items())) or "no checks"


def _format_check_name(check: CiCheck) -> str:
    return escape_markdown(one_line(check.name, 100))


def _read_failure_details(repository: Repository, check: CiCheck) -> str:
    text = (
        "\n\n".join(filter(None, _failure_detail_parts(repository, check)))
        or "It gives no details."
    )
    half = MAX_DETAIL_CHARACTERS // 2
    return text if len(text) <= MAX_DETAIL_CHARACTERS else f"{text[:half]}\n[…]\n{text[-half:]}"


def _failure_detail_parts(repository: Repository, check: CiCheck) -> Iterator[str]:
    yield check.summary[: MAX_DETAIL_CHARACTERS // 4].strip()
    if check.has_annotations:
        yield "\n".join(one_line(each, 300) for each in read_annotations(repository, check)[:10])
    if check.has_log:
        try:
            yield excerpt_log(read_log(repository, check))
        except GitHubRefused:
            yield "Its log has expired, or your login may not read it."
