"""Prove that a command changes nothing, and check that it reads no protected path."""

import glob
import os
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path, PurePath

from msgspec import Struct

from neo_tui.config.paths import Project, real_path
from neo_tui.masking.secret_files import is_secret_file, is_secret_name
from neo_tui.safety.clone_project import CloneProject, is_sealed
from neo_tui.safety.commands.parser import ShellCommand, ShellWord, parse_script, word_texts
from neo_tui.safety.protected_paths import PathGuard

# Only the flags listed pass. None writes, runs a program, follows links or names a file to read.
_READ_ONLY_FLAGS = {
    "basename": r"-[as]",
    "cat": r"-[AbeEnstTv]+",
    "cmp": r"-[bls]+",
    "cut": r"-s?[bcf][\d,-]*|-d.?|-s",
    "dirname": r"--",
    "du": r"-[achkms]+|-d\d*|--max-depth=\d+",
    "find": r"-(?:i?name|i?path|i?regex|type|m(?:ax|in)depth|size|empty|newer|mtime|mmin|perm"
    r"|not|a|and|o|or|prune|print0?|ls|quit|\d+\w?)",
    "head": r"-[cnqv]*\d*|--(?:lines|bytes)=\d+",
    "ls": r"-[1AFRSacdfghilnoprstu]+|--color=\w+",
    "nl": r"-b[at]?|-w\d*",
    "pwd": r"-[LP]",
    "sort": r"-[Vbdfghnrsu]+|-k[\d.,bnr]*|-t.?",
    "stat": r"-[cf]",
    "tail": r"-[cnqv]*\+?\d*|--(?:lines|bytes)=\+?\d+",
    "wc": r"-[Lclmw]+",
    "which": r"-a",
}
_GIT_LOG = (
    r"-[bmpsuwzCMRWi]|-U?\d+|-n\d*|-[GS].*|--(?:abbrev-commit|after|all|author|before|branches"
    r"|cached|check|color|count|date|decorate|diff-filter|exit-code|find-renames|first-parent"
    r"|follow|format|graph|grep|ignore-all-space|left-right|max-count|merge-base|merges|name-only"
    r"|name-status|no-color|no-ext-diff|no-merges|no-patch|numstat|oneline|patch|pretty|quiet"
    r"|reverse|shortstat|since|skip|staged|stat|summary|unified|until|word-diff)(?:=.*)?"
)
_GIT_FLAGS = {
    **dict.fromkeys(("diff", "log", "rev-list", "show"), _GIT_LOG),
    "blame": r"-[CMelsw]+|-L[\d,+]*|--(?:line-)?porcelain",
    "describe": r"--(?:abbrev=\d+|always|long|tags)",
    "ls-files": r"-[cdmosz]+|--(?:cached|deleted|exclude-standard|modified|others)",
    "ls-tree": r"-[dlrt]+|--name-only",
    "merge-base": r"--(?:all|fork-point|is-ancestor)",
    "rev-parse": r"-q|--(?:abbrev-ref|git-dir|is-inside-work-tree|short|show-toplevel|verify)",
    "status": r"-[bsz]+|-u\w*|--(?:branch|ignored|porcelain|short|untracked-files)(?:=\w+)?",
}
# With one more word these would write, so all their arguments are matched at once.
_EXACT_COMMANDS = re.compile(
    r"true|false|uniq(?: -[cdiu]+)*|git (?:remote|stash list|worktree list|tag(?: -l| --list)?"
    r"|branch(?: -[arv]+| --all| --list| --show-current)*)"
)
_NAMES_ONLY = ("basename", "cd", "dirname", "du", "find", "ls", "stat", "which")
_SED_PRINT = re.compile(r"(?:(?:\d+|\$)(?:,(?:\+?\d+|\$))?p;?)+")

# The gate must answer quickly, so beyond these limits it asks instead of looking further.
MAX_PATHS = 500
MAX_TREE_ENTRIES = 5_000
MAX_FOLDERS = 8

MAY_WRITE = "No sandbox confines this command, and it may change things."
_MAY_READ_PROTECTED = "This command may read outside the workspace, or a file that holds secrets."


class CommandReads(Struct, frozen=True):
    paths: Sequence[str] = ()  # every word that may name a file
    recursive: bool = False  # it reads the files within a folder too


class _SearchFlags(Struct, frozen=True):
    switches: str  # single letters
    valued: str  # single letters that take a value
    long: str


_SEARCH_FLAGS = {
    "grep": _SearchFlags(
        "EFHILPabchilnoqrsvwx",
        "ABCem",
        r"--(?:colou?r|exclude|exclude-dir|include)=.*|--(?:count|ignore-case|line-number)",
    ),
    "rg": _SearchFlags(
        "FHINPSUchilnoqsuvwx",
        "ABCMTegmt",
        r"--(?:color|glob|max-count|type)=.*|--(?:count|files|files-with-matches|fixed-strings"
        r"|hidden|ignore-case|line-number|no-heading|smart-case)",
    ),
}


def is_read_only_script(command: str) -> bool:
    script = parse_script(command)
    return script.plain and all(map(is_read_only_command, script.commands))


def is_read_only_command(command: ShellCommand) -> bool:
    # A file named `-delete` would turn `*` into a flag.
    may_gain_flags = any(word.glob and word.text[0] in "*?[" for word in command)
    return not may_gain_flags and analyze_reads(word_texts(command)) is not None


def secret_files_read(command: ShellCommand) -> list[str]:
    """Return the files that a read-only command reads and that may hold secrets."""
    read = None if command[0].text in _NAMES_ONLY else analyze_reads(word_texts(command))
    return [name for name in read.paths if is_secret_file(PurePath(name))] if read else []


def analyze_reads(words: Sequence[str]) -> CommandReads | None:
    """Return what a command reads, or None if it might do more than read."""
    match words:
        case ["echo" | "tr", *_]:
            return CommandReads()
        case ["cd", folder] if not folder.startswith("-"):
            return CommandReads([folder])
        case ["sed", "-n", script, *files] if _SED_PRINT.fullmatch(script):
            return _reads_if_flags_match("--", files)
        case ["git", "--no-pager", subcommand, *arguments] if subcommand in _GIT_FLAGS:
            return analyze_reads(["git", subcommand, *arguments])
        case ["git", subcommand, *arguments] if subcommand in _GIT_FLAGS:
            after_revision = [word.rpartition(":")[2] for word in arguments if ":" in word]
            return _reads_if_flags_match(_GIT_FLAGS[subcommand], arguments, after_revision)
        case [program, *arguments] if program in _READ_ONLY_FLAGS:
            return _reads_if_flags_match(_READ_ONLY_FLAGS[program], arguments)
        case [program, *arguments] if program in _SEARCH_FLAGS:
            return _analyze_search(program, arguments)
    whole = " ".join(words)
    return (
        CommandReads()
        if _EXACT_COMMANDS.fullmatch(whole) and whole.split() == list(words)
        else None
    )


def _reads_if_flags_match(
    flags: str, arguments: Sequence[str], more: Sequence[str] = ()
) -> CommandReads | None:
    if all(word == "--" or re.fullmatch(flags, word) for word in arguments if word[:1] == "-"):
        return CommandReads([*arguments, *more])
    return None


def _analyze_search(program: str, arguments: Sequence[str]) -> CommandReads | None:
    search = _SEARCH_FLAGS[program]
    short = re.compile(rf"-(?=.)([{search.switches}]*)(?:([{search.valued}])(.*))?")
    letters = ""
    operands: list[str] = []
    lists_names = False
    words = iter(arguments)
    for word in words:
        if word == "--":
            operands += words
        elif not word.startswith("-"):
            operands.append(word)
        elif flag := short.fullmatch(word):
            letters += flag[1] + (flag[2] or "")
            if flag[2] and not flag[3]:
                next(words, None)
        elif re.fullmatch(search.long, word):
            lists_names |= word == "--files"
        else:
            return None
    paths = operands if "e" in letters or lists_names else operands[1:]
    recursive = (program == "rg" or "r" in letters) and not lists_names
    return CommandReads(paths or ["."], recursive)


class ReadChecker:
    """Checks the commands of one script in order, tracking its working directory."""

    def __init__(self, project: Project, guard: PathGuard) -> None:
        self._project = project
        self._guard = guard
        # A `cd` may be skipped, or end with its subshell, so each folder stays possible.
        self._folders = {project.cwd}
        self._cwd_unknown = False  # after a `cd` that could not be followed
        self._paths_left = MAX_PATHS
        self._entries_left = MAX_TREE_ENTRIES

    def find_risk(self, command: ShellCommand) -> str | None:
        """Return the reason why a command cannot run without a rule or approval, if any."""
        risks = [self._find_risk_in(folder, command) for folder in sorted(self._folders)]
        return next(filter(None, risks), None)

    def _find_risk_in(self, folder: Path, command: ShellCommand) -> str | None:
        program = command[0].text
        moves = program in ("cd", "pushd", "popd")
        if moves and not (len(command) == 2 and self._follow_cd(folder, command[1])):
            self._cwd_unknown = True
        if analyze_reads(word_texts(command)) is None or self._may_be_shadowed(program):
            return MAY_WRITE
        if program == "git" and not self._is_own_repository(folder):
            return MAY_WRITE
        words: list[str] = []
        for word in command:
            if (expanded := self._expand_glob(word, folder)) is None:
                return _MAY_READ_PROTECTED if is_read_only_command(command) else MAY_WRITE
            words += expanded
        if (read := analyze_reads(words)) is None:
            return MAY_WRITE
        if not all(self._may_read(folder, name) for name in read.paths or ["."]):
            return _MAY_READ_PROTECTED
        if read.recursive and not all(self._may_read_tree(folder / name) for name in read.paths):
            return "This search may take in files that hold secrets."
        return None

    def _may_be_shadowed(self, program: str) -> bool:
        """Whether a workspace program may shadow this one: a clone's `.venv` leads its PATH."""
        own = self._project.root / ".venv/bin" / program
        return is_sealed(self._project) or os.path.lexists(own)

    def _expand_glob(self, word: ShellWord, folder: Path) -> list[str] | None:
        if not word.glob:
            return [word.text]
        # Python reads `[^a]` and `.*` otherwise than bash does.
        parts = PurePath(word.text).parts
        odd = any(part[0] == "." and (part == ".." or glob.has_magic(part)) for part in parts)
        if odd or "[" in word.text or not self._may_read(folder, word.text):
            return None
        matches = sorted(islice(glob.iglob(word.text, root_dir=folder), MAX_PATHS + 1))  # noqa: PTH207
        if not all(self._may_read(folder, name) for name in matches):
            return None
        return matches or [word.text]

    def _follow_cd(self, folder: Path, target: ShellWord) -> bool:
        name = target.text
        if target.glob or name.startswith("-"):
            return False
        # Bash takes `..` from the path as it was typed, and looks along CDPATH first.
        if ".." in PurePath(name).parts or (os.getenv("CDPATH") and not name.startswith("/")):
            return False
        if len(self._folders) == MAX_FOLDERS or not self._may_read(folder, name):
            return False
        self._folders.add(real_path(folder / name))
        return True

    def _is_own_repository(self, folder: Path) -> bool:
        """Whether git would use the user's repository here. Any other's config may run programs."""
        root = self._project.root
        below_root = (each for each in (folder, *folder.parents) if root in each.parents)
        planted = any(os.path.lexists(each / "HEAD") for each in below_root)
        trusted = self._project.git_dir is not None and not isinstance(self._project, CloneProject)
        return trusted and not planted and not self._cwd_unknown

    def _may_read(self, folder: Path, name: str) -> bool:
        self._paths_left -= 1
        path = folder / name
        if (
            self._cwd_unknown
            or self._paths_left < 0
            or name.startswith("~")
            or is_secret_name(path.name)
        ):
            return False
        # Here `/proc/self/cwd` would lead to neo's folder, not the command's.
        if name.startswith("/") and not path.is_relative_to(self._project.root):
            return False
        return self._guard.check_read(real_path(path)) is None

    def _may_read_tree(self, top: Path) -> bool:
        for folder, folders, files in os.walk(real_path(top)):
            self._entries_left -= 10 + len(folders) + len(files)  # A folder costs about ten names.
            if self._entries_left < 0 or any(map(is_secret_name, files)):
                return False
            if self._guard.check_read(Path(folder)):
                return False
        return True
