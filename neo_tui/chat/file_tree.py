"""A tree over a sorted list of paths, which looks only into the folders that are open."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence


def visible(paths: Sequence[str], opened: Collection[str], folder: str = "") -> Iterator[str]:
    """Depth first, and folders before files. A folder's path ends with a slash."""
    folders, files = [], []
    index = bisect_left(paths, folder)
    while index < len(paths) and paths[index].startswith(folder):
        name, slash, _ = paths[index].removeprefix(folder).partition("/")
        if slash:
            folders.append(f"{folder}{name}/")
            index = bisect_left(paths, f"{folder}{name}0", index)  # "0" sorts just after "/".
        else:
            files.append(paths[index])
            index += 1
    for inner in sorted(folders, key=str.casefold):
        yield inner
        if inner in opened:
            yield from visible(paths, opened, inner)
    yield from sorted(files, key=str.casefold)
