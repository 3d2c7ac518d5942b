"""Tell the build output that an agent's commands leave in a clone from the agent's own work.

A file is build output if git ignores it, it has a name that builds use, and the agent did not write
it itself. No one of these is enough: a project that ignores `build/` also ignores `src/build/a.py`.
"""

import os
import re
from collections.abc import Iterable, Mapping
from itertools import accumulate
from pathlib import Path, PurePath

from neo_tui.agent.messages import ToolCall
from neo_tui.runs.clone.clone import Clone, FileInventory, FileStamp

_BUILT = re.compile(
    r"""(?:.*?/)??
    (?: (?: _?build | dist | target | bin | obj | vendor | deps | Pods | coverage | htmlcov
          | \.(?:build|cache|dart_tool|gradle|hypothesis|next|nox|nuxt|nyc_output|svelte-kit
                |terraform|tox|turbo|yarn) ) /
      | (?: \.coverage | coverage\.xml | junit\.xml | test\.log | \.eslintcache | _version\.py
          | [^/]+\.(?:a|class|dylib|o|pyc|so|tsbuildinfo) ) $ )""",
    re.VERBOSE,
)
# What is compiled from the project's source, as opposed to a cache, a report or a dependency.
_COMPILED = re.compile(
    r"""(?!(?:.*/)?(?:vendor|deps|Pods|\.[^/]*(?:cache|gradle|terraform|tox|nox|yarn))/) (?:.*?/)??
    (?: (?: _?build | dist | target | bin | obj | out | lib | \.(?:build|next|nuxt|svelte-kit) ) /
      | [^/]+\.(?:a|class|dylib|o|so|tsbuildinfo) $ )""",
    re.VERBOSE,
)
# The target of a redirection or of `open(`, or the arguments of a program that writes to them.
_WRITING = re.compile(
    r"""(?:(?<![=-])>[>|]?|\bopen\()\s*("[^"\n]*"|'[^'\n]*'|[^\s|;&>]+)"""
    r"|\b(?:tee|mv|curl|wget|(?:sed|perl) -\w*i)\b([^|;&\n]*)"
)
_CD = re.compile(r"""\bcd\s+["']?([^\s"';&|)]+)""")
_WORD = re.compile(r"""["']([^"']+)["']|([^\s"'()<>]+)""")


def written_by(calls: Iterable[ToolCall], cwd: Path) -> set[Path]:
    """Find the paths that these calls may have written by name."""
    paths = set()
    for call in calls:
        if call.name in ("write_file", "edit_file"):
            paths.add(cwd / str(call.arguments.get("path")))
        elif command := str(call.arguments.get("command", "")):
            folders = list(accumulate(_CD.findall(command), Path.joinpath, initial=cwd))
            words = [word for it in _WRITING.findall(command) for word in _words("".join(it))]
            paths |= {folder / word for folder in folders for word in words}
    return {Path(os.path.normpath(path)) for path in paths}


def _words(text: str) -> list[str]:
    return [quoted or bare for quoted, bare in _WORD.findall(text)]


def find_output_before(time_ns: int, files: Mapping[str, FileStamp]) -> set[str]:
    """Return all the compiled output if any is older than a time.

    With only a part of it gone, an incremental build could still take itself to be up to date.
    """
    output = set(filter(_COMPILED.match, files))
    return output if any(files[name][1] < time_ns for name in output) else set()


def record_builds(clone: Clone, written: set[Path]) -> set[str]:
    """Record the build output as it is now. Return the folders in which the agent has made some."""
    inventory, loose = FileInventory.load(clone.folder), clone.unstaged_files()
    names = {name: match[0] for name in loose if (match := _BUILT.match(name))}
    if not names:
        return set()
    own = {str(it.relative_to(clone.folder)) for it in written if clone.folder in it.parents}
    own |= clone.uncommitted("all")
    inventory.built = {
        name: loose[name]
        for name in names
        if own.isdisjoint([name, *map(str, PurePath(name).parents)])
    }
    inventory.save(clone.folder)
    made = (names[name] for name in inventory.built if name not in inventory.made)
    return {folder for folder in made if folder.endswith("/")}
