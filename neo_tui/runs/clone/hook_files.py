"""Find the user's git hooks, and install them in a clone at the places that they have there."""

import os
import re
import shutil
from pathlib import Path

from msgspec import Struct

from neo_tui.config.paths import delete_folder, real_path
from neo_tui.repo.git import Git
from neo_tui.repo.git_config import GitConfig
from neo_tui.runs.clone.clone import Clone, is_inside_clone
from neo_tui.runs.clone.start import find_common_dir

MESSAGE_HOOKS = ("prepare-commit-msg", "commit-msg")
COMMIT_HOOKS = ("pre-commit", *MESSAGE_HOOKS)
_DEFAULT_FOLDER = Path(".git/hooks")
# A hook may read settings of its own, as git-secrets does. These are git's, or may hold a login.
_GIT_SECTIONS = re.compile(
    r"(core|extensions|index|feature|gc|maintenance|submodule|include|includeif|filter|lfs|commit"
    r"|tag|gpg|remote|branch|credential|http|url|sendemail)\."
)


class GitHooks(Struct, frozen=True):
    folder: Path  # relative to the top of the work tree, unless it is outside
    names: tuple[str, ...]  # of those that git would run for a commit or a push

    @property
    def scripts_folder(self) -> Path:
        """The folder that people edit. Husky's hooks are stubs that run the scripts above them."""
        return self.folder.parent if self.folder.name == "_" else self.folder


def find_hooks(git: Git) -> GitHooks:
    root, default = real_path(git.folder), find_common_dir(git) / "hooks"
    named = GitConfig(root).get("core.hookspath")
    path = Path(os.path.normpath(root / os.path.expanduser(named))) if named else default  # noqa: PTH111
    is_husky = path.name == "_" and os.path.lexists(path / "h")  # It has a stub for every hook.
    names = tuple(
        name
        for name in (*COMMIT_HOOKS, "pre-push")
        if os.access(path / name, os.X_OK) and (not is_husky or (path.parent / name).exists())
    )
    if path == default:
        return GitHooks(_DEFAULT_FOLDER, names)
    return GitHooks(path.relative_to(root) if path.is_relative_to(root) else path, names)


def install_hooks(clone: Clone, hooks: GitHooks) -> None:
    """Give a fresh clone the hooks that its commit lacks, and their settings."""
    source = clone.start.git
    root, common = real_path(source.folder), find_common_dir(source)
    delete_folder(clone.folder / _DEFAULT_FOLDER)
    # These too, since a hook in another folder often calls the repository's own.
    _copy_missing(common / "hooks", _DEFAULT_FOLDER, root, clone.folder)
    if not hooks.folder.is_absolute() and hooks.folder != _DEFAULT_FOLDER:
        _copy_missing(root / hooks.folder, hooks.folder, root, clone.folder)
        for script in (hooks.scripts_folder / name for name in hooks.names):
            _copy_missing(root / script, script, root, clone.folder)
    for key, value, file in GitConfig(root).settings:
        if file and real_path(file) == common / "config" and not _GIT_SECTIONS.match(key):
            clone.git().run("config", "--add", "--", key, value)


def _copy_missing(original: Path, name: Path, root: Path, clone: Path) -> None:
    """Copy a file or a folder. No link is followed, since the model may have made it."""
    copy = clone / name
    if not is_inside_clone(clone, str(name)) or original.name == ".git":
        return
    is_reachable = real_path(original.parent) == original.parent
    if is_reachable and original.is_dir() and not original.is_symlink():
        for entry in original.iterdir():
            _copy_missing(entry, name / entry.name, root, clone)
    elif original.exists() and not os.path.lexists(copy):
        copy.parent.mkdir(parents=True, exist_ok=True)
        if (target := real_path(original)) == original:
            shutil.copy2(original, copy)
        elif target.is_relative_to(root):
            copy.symlink_to(os.path.relpath(clone / target.relative_to(root), copy.parent))
        else:
            copy.symlink_to(target)
