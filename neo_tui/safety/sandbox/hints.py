"""Tell the model when a failure looks like the sandbox's doing, and what to ask for."""

import re
from pathlib import Path

from neo_tui.safety.dotfiles import home_in
from neo_tui.safety.needs import short_name
from neo_tui.safety.sandbox.policy import Mode, Policy

_READ_ONLY = re.compile(r"read-only file system|EROFS|readonly database", re.IGNORECASE)
_DENIED = re.compile(r"permission denied|operation not permitted|EACCES|EPERM", re.IGNORECASE)
_BUSY = re.compile(r"resource busy|EBUSY")
_ABSENT = re.compile(r"no such file|ENOENT|not found|does not exist", re.IGNORECASE)
_CONNECTING = re.compile(r"connect|urlopen|dial tcp", re.IGNORECASE)
_PORT = "The user's ports are shut. For a server of theirs, add port:N to needs, and use TCP."
_OTHERS = {
    r"connection refused|ECONNREFUSED|(?:could ?n.t|failed to) connect|\.s\.PGSQL": _PORT,
    r"name resolution|could not resolve|network is unreachable|EAI_AGAIN|ENOTFOUND|ENETUNREACH": (
        "It reaches the network only through $HTTPS_PROXY. What cannot use that needs outside."
    ),
    r"docker\.sock|docker daemon|gpg failed|authentication agent|could not read username"
    r"|new privileges|unable to locate credentials": (
        "It has none of the user's logins, agents or daemons. If they are needed, ask for outside."
    ),
}


def sealed_hint(output: str, failed: bool, denied: list[str]) -> str:
    """Explain a failure in a sealed run, which cannot ask for anything."""
    signs = (_READ_ONLY.pattern, _DENIED.pattern, _ABSENT.pattern, *_OTHERS)
    if not denied and not (failed and re.search("|".join(signs), output, re.IGNORECASE)):
        return ""
    refused = f"It could not connect to {', '.join(denied)}. " if denied else ""
    return (
        f"{refused}A sealed run sees only its clone and the toolchains, and package registries "
        "only during set-up. The user's `sealed` settings can name more."
    )


def hint(output: str, failed: bool, policy: Policy, root: Path) -> str:
    """A pipeline hides the status of its first command, so the surest signs need no failure."""
    denied = [line for line in output.split("\n") if _DENIED.search(line)]
    blocked = [line for line in output.split("\n") if _READ_ONLY.search(line)] + denied * failed
    missing = [line for line in output.split("\n") if failed and _ABSENT.search(line)]
    for path in policy.having(Mode.HIDDEN):
        named = re.compile(rf"(?<![\w.]){re.escape(path.name)}(?![\w.-])")
        inside = any(f"{path}/" in line for line in missing)
        if inside or (path.is_file() and any(map(named.search, denied))):
            name = short_name(path, root)
            return f"It hides {name}. If that is needed, add path:{name} to needs."
    for pattern, advice in _OTHERS.items():
        if failed and re.search(pattern, output, re.IGNORECASE):
            return advice
    if failed and any(map(_CONNECTING.search, denied)):  # as Landlock refuses a connection
        return _PORT
    if blocked and home_in(root):
        return "It may keep dotfiles, and the home folder itself, read-only. Add path:… to needs."
    if blocked and policy.paths.get(root) is Mode.READ:
        return "This turn is read-only, so only $TMPDIR can be written."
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
