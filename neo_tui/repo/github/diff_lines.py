"""The lines on which GitHub takes a comment: those of the diff as it shows it."""

from neo_tui.repo.github.pulls import PullRequest
from neo_tui.repo.hunks import parse_hunks


def lines_in_diff(pull: PullRequest, merge_base: str, head: str) -> set[tuple[str, str, int]]:
    """Each as path, side and number. Asked by file, since one huge file fails the whole diff."""
    if head == pull.head:
        files = pull.repository.every(f"pulls/{pull.number}/files", what=pull.what)
    else:  # This lists only the first 300.
        compared = pull.repository.get(f"compare/{merge_base}...{head}", f"commit {head[:12]}")
        files = compared.get("files", [])
    return {
        (file["filename"], *(("LEFT", line.old) if line.sign == "-" else ("RIGHT", line.new)))
        for file in files
        for hunk in parse_hunks(file.get("patch", ""))
        for line in hunk.lines
    }
