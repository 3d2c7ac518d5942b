"""Remove a clone, and a run's refs, once all that they hold is known to be somewhere else."""

from collections.abc import Iterator
from contextlib import suppress

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import abbreviate, delete_folder
from neo_tui.repo.git import Git
from neo_tui.runs.clone.clone import Clone
from neo_tui.runs.clone.parts import Part, absent, find_parts, git_of
from neo_tui.runs.clone.start import Start
from neo_tui.runs.clone.trees import listed
from neo_tui.runs.clone.uncommitted import uncommitted


def unsaved(clone: Clone) -> list[str]:
    """What is nowhere but in the clone, each as a phrase. Ignored files do not count."""
    if not clone.folder.exists():
        return []
    try:
        parts = {part.path: part for part in find_parts(clone.start)}
        return list(_unsaved_in(clone, parts, ""))
    except (NeoError, OSError) as error:
        return [f"what could not be checked ({error})"]


def remove_clone(clone: Clone, force: bool = False) -> None:
    """The run can still be shown, merged and pushed afterwards."""
    if not force and (only_here := unsaved(clone)):
        raise NeoError(
            f"The clone at {abbreviate(clone.folder)} was kept, as it holds "
            f"{'; '.join(only_here)}. Save that, or give it up with --force."
        )
    # Half a clone must never pass for a whole one in which the agent has deleted files.
    doomed = clone.folder.with_name(f".{clone.folder.name}.removed")
    delete_folder(doomed)
    with suppress(FileNotFoundError):
        clone.folder.rename(doomed)
    delete_folder(doomed)


def forget(start: Start, force: bool = False) -> list[str]:
    """Drop the refs of a run whose clone is gone, but never its branch. Those that stay, because
    nothing else holds their commits, are returned."""
    git, refs = start.git, start.refs()
    others = (f"--exclude={start.ref()}*", "--all")
    kept = [
        start.ref(name)
        for name, commit in refs.items()
        if not force and name.startswith(("tip", "aside/")) and not _holds(git, [commit], *others)
    ]
    orders = "".join(f"delete {ref}\n" for ref in map(start.ref, refs) if ref not in kept)
    git.run("update-ref", "--stdin", stdin=orders.encode())
    return kept


def _unsaved_in(clone: Clone, parts: dict[str, Part], path: str) -> Iterator[str]:
    part = parts.get(path)
    if not part or not part.source:
        yield f"the repository {listed([path])}"
        return
    git, source = clone.git(path), git_of(part.source)
    where = f" in {listed([path])}" if path else ""
    if names := uncommitted(git):
        yield f"uncommitted work{where} ({listed(names)})"
    commits = git.lines("rev-list", "--no-walk", "--exclude=refs/remotes/*", "--all")
    commits = [commit for commit in {*commits, *clone.stashes(path)} if commit != part.commit]
    if not _holds(source, commits, "--all"):
        yield f"commits or stashes{where} that are not in your repository"
    for name in clone.submodules(path):
        inner = clone.folder / path / name
        if inner.is_dir() and any(inner.iterdir()):
            yield from _unsaved_in(clone, parts, f"{path}/{name}".removeprefix("/"))


def _holds(git: Git, commits: list[str], *refs: str) -> bool:
    if absent(git, commits):
        return False
    asked = "".join(f"{commit}\n" for commit in commits).encode()
    return not git.lines("rev-list", "-1", "--stdin", "--not", *refs, stdin=asked)
