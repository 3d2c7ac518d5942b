"""Where a run starts, settled at dispatch, and the refs that it keeps in the user's repository."""

from pathlib import Path

from msgspec import Struct

from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.paths import Place, abbreviate
from neo_tui.repo.branch import LOCAL, read_head
from neo_tui.repo.fork_point import resolve
from neo_tui.repo.git import Git
from neo_tui.runs.clone.uncommitted import capture

PATIENCE = 600  # seconds, for a step that may write a whole tree or cross the network


class Start(Struct, frozen=True):
    """All plain values, to be stored with the run."""

    run_id: str
    root: str  # the worktree that it was dispatched from
    repository: str  # which outlasts a linked worktree
    branch: str
    origin: str  # the user's commit
    base: str  # the same, or a commit on top with their uncommitted work; the rest is the run's
    continues: bool = False  # the branch was there before
    notes: tuple[str, ...] = ()
    onto: str = ""  # the user's branch, if it starts at the tip of that
    borrows: bool = True  # the user's git objects. If not, the clone copies only its own history

    @property
    def git(self) -> Git:
        """In the user's repository."""
        for folder in (Path(self.root), Path(self.repository)):
            if (folder / ".git").exists() or (folder / "HEAD").exists():
                return Git(folder, timeout=PATIENCE)
        where = abbreviate(Path(self.repository))
        raise NeoError(f"The run's repository is no longer at {where}. Move it back to go on.")

    def ref(self, name: str = "") -> str:
        return f"refs/neo/runs/{self.run_id}/{name}"

    def refs(self) -> dict[str, str]:
        """The commits of `base`, `tip`, `placed` (on the branch), `merged` and each `aside/…`."""
        lines = self.git.lines("for-each-ref", "--format=%(refname) %(objectname)", self.ref())
        return dict(line.removeprefix(self.ref()).split(" ") for line in lines)

    def tip(self) -> str:
        """The newest work that has come home."""
        return self.refs().get("tip", self.base)


class Branch(Struct, frozen=True):
    commit: str | None
    checked_out: bool
    clash: str | None  # another branch that makes the name impossible, as `neo` does `neo/fix`


def resolve_start(
    folder: Path,
    run_id: str,
    branch: str,
    *,
    writes: bool = True,
    with_changes: bool = False,
    at: str | None = None,
) -> Start:
    """Start at the tip of `branch`, if any, else `at` or HEAD. Only `with_changes` is slow."""
    place = Place.at(folder)
    if place.git_dir is None:
        where = abbreviate(place.root)
        raise UsageError(f"A run needs a git repository, and {where} is in none. Run `git init`.")
    git = Git(place.root, timeout=PATIENCE)
    _check_name(git, branch)
    found = look_up_branch(git, branch)
    if writes and found.clash:
        raise UsageError(
            f"There can be no branch {branch} beside {found.clash}. Name another with --branch."
        )
    if writes and found.checked_out and found.commit:
        raise UsageError(
            f"{branch} is checked out, so a run cannot write to it. "
            "Leave out --branch, and merge the run afterwards."
        )
    head = resolve(git, "HEAD")
    if at and not (at := resolve(git, at)):
        raise UsageError("The commit that the run was to start from is not in this repository.")
    if not (origin := found.commit or at or head):
        raise UsageError("A run starts from a commit, and there is none yet. Commit first.")
    if with_changes and origin != head:
        raise UsageError(
            f"Your uncommitted work is not based on {branch}. Leave out --with-changes or --branch."
        )
    base, notes = capture(git, origin) if with_changes else (origin, ())
    repository, continues = str(place.repository), found.commit is not None
    onto = read_head(place).removeprefix(LOCAL) if origin == head and not continues else ""
    start = Start(run_id, str(place.root), repository, branch, origin, base, continues, notes, onto)
    git.run("update-ref", start.ref("base"), base)  # The clone borrows what gc could take away.
    return start


def look_up_branch(git: Git, name: str) -> Branch:
    ref, family = LOCAL + name, LOCAL + name.partition("/")[0]
    lines = git.lines("for-each-ref", "--format=%(refname) %(objectname)", family)
    commits = dict(line.split(" ") for line in lines)
    clashes = (
        other.removeprefix(LOCAL)
        for other in commits
        if other.startswith(f"{ref}/") or ref.startswith(f"{other}/")
    )
    return Branch(commits.get(ref), ref in _heads(git), next(clashes, None))


def common_dir(git: Git) -> Path:
    return (git.folder / git.lines("rev-parse", "--git-common-dir")[0]).resolve()


def _heads(git: Git) -> set[str]:
    """What each worktree is on. `git worktree list` would miss a branch that is being rebased."""
    common = common_dir(git)
    folders = list(common.glob("worktrees/*"))
    if (common / "index").exists():  # A bare repository has a HEAD too, but no files.
        folders.append(common)
    return {read_head(Place(folder, folder, folder, common)) for folder in folders}


def _check_name(git: Git, name: str) -> None:
    plain = name.isprintable() and not name.startswith(("-", "refs/")) and name not in ("HEAD", "@")
    check = ("check-ref-format", "--normalize", LOCAL + name)
    if not plain or git.lines(*check, may_miss=True) != [LOCAL + name]:
        raise UsageError(f"{name!r} cannot be the name of a branch. Try one like fix/login.")
