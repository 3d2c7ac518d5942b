"""Notice that a working tree or its branch has changed, whoever changed it."""

import asyncio
from collections.abc import AsyncGenerator
from pathlib import Path

from neo_tui.config.paths import Project

DEBOUNCE_MS = 200
POLL_SECONDS = 5
_GIT_STATE = ("HEAD", "index", "packed-refs", "refs")


async def watch_working_tree(project: Project) -> AsyncGenerator[None, None]:
    """Yields once when it begins to watch, and then after each burst of changes."""
    from watchfiles import Change, DefaultFilter, awatch

    ordinary, git_dirs = (
        DefaultFilter(),
        {each for each in (project.git_dir, project.common_dir) if each},
    )

    def matters(change: Change, name: str) -> bool:
        path = Path(name)
        inside = [path.relative_to(each).parts for each in git_dirs if each in path.parents]
        if inside:
            return any(parts[0] in _GIT_STATE for parts in inside)
        return ordinary(change, name.removeprefix(str(project.root)))

    yield
    try:
        async for _ in awatch(
            project.root,
            *git_dirs,
            watch_filter=matters,
            step=DEBOUNCE_MS,
            ignore_permission_denied=True,
        ):
            yield
    except (OSError, RuntimeError):  # Such as a tree with more folders than may be watched.
        while True:
            await asyncio.sleep(POLL_SECONDS)
            yield
