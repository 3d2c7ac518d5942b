"""Tell the model when the sandbox made a command fail, and what it can ask for."""

import re
from pathlib import Path

from neo_tui.safety.needs import short_path
from neo_tui.safety.protected_paths import home_in_workspace
from neo_tui.safety.sandbox.policy import PathMode, SandboxPolicy

_READ_ONLY = re.compile(r"read-only file system|EROFS|readonly database", re.IGNORECASE)
_DENIED = re.compile(r"permission denied|operation not permitted|EACCES|EPERM", re.IGNORECASE)
_BUSY = re.compile(r"resource busy|EBUSY")
_NOT_FOUND = re.compile(r"no such file|ENOENT|not found|does not exist", re.IGNORECASE)
_CONNECTING = re.compile(r"connect|urlopen|dial tcp", re.IGNORECASE)
_PORT_HINT = "The user's ports are blocked. To use one, add port:N to needs, and use TCP."
_HINTS_BY_PATTERN = {
    r"connection refused|ECONNREFUSED|(?:could ?n.t|failed to) connect|\.s\.PGSQL": _PORT_HINT,
    r"name resolution|could not resolve|network is unreachable|EAI_AGAIN|ENOTFOUND|ENETUNREACH": (
        "It reaches the network only through $HTTPS_PROXY. For a program that ignores it, "
        "add outside to needs."
    ),
    r"docker\.sock|docker daemon|gpg failed|authentication agent|could not read username"
    r"|new privileges|unable to locate credentials": (
        "It has none of the user's logins, agents or daemons. If they are needed, ask for outside."
    ),
}


def sealed_failure_hint(output: str, failed: bool, denied: list[str]) -> str:
    """Explain a failure in a sealed run, which cannot ask for anything."""
    signs = (_READ_ONLY.pattern, _DENIED.pattern, _NOT_FOUND.pattern, *_HINTS_BY_PATTERN)
    if not denied and not (failed and re.search("|".join(signs), output, re.IGNORECASE)):
        return ""
    refused = f"It could not connect to {', '.join(denied)}. " if denied else ""
    return (
        f"{refused}A sealed run sees only its clone and the toolchains, and package registries "
        "only during set-up. The user's `sealed` settings can name more."
    )


def failure_hint(output: str, failed: bool, policy: SandboxPolicy, root: Path) -> str:
    """Return advice if the sandbox seems to have blocked a command.

    The surest signs count even without `failed`, since a pipeline hides its first command's status.
    """
    denied = [line for line in output.split("\n") if _DENIED.search(line)]
    blocked = [line for line in output.split("\n") if _READ_ONLY.search(line)]
    if failed:
        blocked += denied
    missing = [line for line in output.split("\n") if failed and _NOT_FOUND.search(line)]
    for path in policy.paths_with(PathMode.HIDDEN):
        named = re.compile(rf"(?<![\w.]){re.escape(path.name)}(?![\w.-])")
        inside = any(f"{path}/" in line for line in missing)
        if inside or (path.is_file() and any(map(named.search, denied))):
            name = short_path(path, root)
            return f"It hides {name}. If that is needed, add path:{name} to needs."
    for pattern, advice in _HINTS_BY_PATTERN.items():
        if failed and re.search(pattern, output, re.IGNORECASE):
            return advice
    if failed and any(map(_CONNECTING.search, denied)):  # as Landlock refuses a connection
        return _PORT_HINT
    if blocked and home_in_workspace(root):
        return "It may keep dotfiles, and the home folder itself, read-only. Add path:… to needs."
    if blocked and policy.paths.get(root) is PathMode.READ:
        return "This turn is read-only, so only $TMPDIR can be written."
    if blocked and root in policy.sources:
        return "This turn is read-only, so neither .git nor the user's files can be changed."
    if any(".git/" in line for line in blocked):
        return "It keeps .git read-only. Add git to needs."
    if blocked or (failed and _BUSY.search(output)):
        return (
            "It writes only to the workspace and $TMPDIR, and holds .git, neo.yaml and secret "
            "files in place. For more, add path:FILE_OR_FOLDER to needs."
        )
    if any(re.search(r"(?<![\w/.])/tmp/", line) and str(root) not in line for line in missing):
        return "Its /tmp is not the user's. For a file of theirs, add path:FILE to needs."
    return ""
