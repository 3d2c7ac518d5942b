"""The commands that provably change nothing, and what each of them reads."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from msgspec import Struct

from neo_tui.safety.secret_files import is_secret_file
from neo_tui.safety.shell import Command, parse, texts


class Reading(Struct, frozen=True):
    paths: Sequence[str] = ()  # every word that may name a file
    recursive: bool = False  # it reads the files within a folder too


# Only the flags listed pass. None writes, runs a program, follows links or names a file to read.
_FLAGS = {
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
_WHOLE = re.compile(
    r"true|false|uniq(?: -[cdiu]+)*|git (?:remote|stash list|worktree list|tag(?: -l| --list)?"
    r"|branch(?: -[arv]+| --all| --list| --show-current)*)"
)
_NAMES_ONLY = ("basename", "cd", "dirname", "du", "find", "ls", "stat", "which")
_SED_PRINT = re.compile(r"(?:(?:\d+|\$)(?:,(?:\+?\d+|\$))?p;?)+")


class _Search(Struct, frozen=True):
    switches: str  # single letters
    valued: str  # single letters that take a value
    long: str


_SEARCHES = {
    "grep": _Search(
        "EFHILPabchilnoqrsvwx",
        "ABCem",
        r"--(?:colou?r|exclude|exclude-dir|include)=.*|--(?:count|ignore-case|line-number)",
    ),
    "rg": _Search(
        "FHINPSUchilnoqsuvwx",
        "ABCMTegmt",
        r"--(?:color|glob|max-count|type)=.*|--(?:count|files|files-with-matches|fixed-strings"
        r"|hidden|ignore-case|line-number|no-heading|smart-case)",
    ),
}


def only_reads(command: str) -> bool:
    script = parse(command)
    return script.plain and all(map(changes_nothing, script.commands))


def changes_nothing(command: Command) -> bool:
    # A file named `-delete` would turn `*` into a flag.
    may_gain_flags = any(word.glob and word.text[0] in "*?[" for word in command)
    return not may_gain_flags and reading(texts(command)) is not None


def secrets_read(command: Command) -> list[str]:
    """The files that may hold secrets, among those whose content a command plainly reads."""
    read = None if command[0].text in _NAMES_ONLY else reading(texts(command))
    return [name for name in read.paths if is_secret_file(PurePath(name))] if read else []


def reading(words: Sequence[str]) -> Reading | None:
    """What a command reads, or nothing if it might do more than read."""
    match words:
        case ["echo" | "tr", *_]:
            return Reading()
        case ["cd", folder] if not folder.startswith("-"):
            return Reading([folder])
        case ["sed", "-n", script, *files] if _SED_PRINT.fullmatch(script):
            return _with_flags("--", files)
        case ["git", "--no-pager", subcommand, *arguments] if subcommand in _GIT_FLAGS:
            return reading(["git", subcommand, *arguments])
        case ["git", subcommand, *arguments] if subcommand in _GIT_FLAGS:
            after_revision = [word.rpartition(":")[2] for word in arguments if ":" in word]
            return _with_flags(_GIT_FLAGS[subcommand], arguments, after_revision)
        case [program, *arguments] if program in _FLAGS:
            return _with_flags(_FLAGS[program], arguments)
        case [program, *arguments] if program in _SEARCHES:
            return _search(program, arguments)
    whole = " ".join(words)
    return Reading() if _WHOLE.fullmatch(whole) and whole.split() == list(words) else None


def _with_flags(flags: str, arguments: Sequence[str], more: Sequence[str] = ()) -> Reading | None:
    if all(word == "--" or re.fullmatch(flags, word) for word in arguments if word[:1] == "-"):
        return Reading([*arguments, *more])
    return None


def _search(program: str, arguments: Sequence[str]) -> Reading | None:
    search = _SEARCHES[program]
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
    return Reading(paths or ["."], recursive)
