"""Find the forms of a command that destroy something, or that make it do another job.

A rule is only a command's first words, so it covers such a form only if it has that form itself.
"""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePath

from neo_tui.config.format import one_line
from neo_tui.config.paths import Project
from neo_tui.repo.git_config import GitConfig
from neo_tui.safety.clone_project import source_project
from neo_tui.safety.commands.parser import ShellCommand, ShellWord, word_texts
from neo_tui.safety.commands.read_only import is_read_only_command
from neo_tui.safety.commands.unwrap import (
    GitCommand,
    expand_git_aliases,
    first_operands,
    program_name,
    unwrap_command,
)
from neo_tui.safety.rules import Rule, allows

# A key holds one regular expression for each word, from the program down to a subcommand. Its value
# lists the options that are destructive there, with `|` between the spellings of one option. An
# option that ends in `=` is a different form for each value. With no options, any use counts.
_GIT_FORMS = {
    "git push": "--force|-f --force-with-lease --delete|-d --mirror --prune --no-verify --repo="
    " --receive-pack=|--exec=",
    "git fetch|pull": "--force|-f --prune-tags|-P --update-head-ok --refmap= --upload-pack=",
    "git clone": "--upload-pack=|-u= --config=|-c= --template= --separate-git-dir=",
    "git ls-remote|archive": "--upload-pack=|--exec=",
    "git commit": "--amend --no-verify|-n",
    "git stash clear|drop": "",
    "git branch": "-D --force|-f -M -C",
    "git tag": "--delete|-d --force|-f",
    "git reset": "--hard --merge --keep",
    "git checkout": "--force|-f -B --ours --theirs --patch|-p --pathspec-from-file",
    "git switch": "--discard-changes|--force|-f --force-create|-C",
    "git restore": "--worktree|-W|--no-staged",
    "git clean": "--force|-f -d -x -X --interactive|-i",
    "git rm|mv|checkout-index": "--force|-f",
    "git read-tree": "--reset",
    "git rebase": "--exec=|-x= --skip",
    "git merge|rebase|cherry-pick|revert|am": "--abort",
    "git worktree": "--force|-f -B",
    "git worktree remove|prune": "",
    "git submodule": "--force|-f",
    "git submodule deinit|foreach|set-url": "",
    "git remote": "--mirror",
    "git remote remove|rm|set-url": "",
    "git notes": "--force|-f",
    "git notes remove|prune": "",
    "git reflog expire|delete|drop": "",
    "git gc": "--prune",
    "git repack": "-d --cruft-expiration --unpack-unreachable",
    "git symbolic-ref": "--delete|-d",
    "git lfs prune|migrate|uninstall": "",
    "git bisect run": "",
    "git grep": "--open-files-in-pager|-O",
    "git diff|log|show": "--output=",
    "git apply": "--unsafe-paths",
    "git rebase|filter-branch|filter-repo|prune|update-ref|replace|fast-import|maintenance": "",
    "git config|credential.*|difftool|mergetool|for-each-repo|hook|init|send-pack|http-push": "",
}
_OTHER_FORMS = {
    "gh .+ delete.*|remove|archive|rename|transfer|close|merge|cancel|disable": "",
    "gh repo deploy-key|autolink delete": "",
    "gh pr merge|close": "--admin --delete-branch|-d",
    "gh pr|repo|label checkout|sync|create|clone": "--force",
    "gh pr checkout": "-f",
    "gh repo edit": "--visibility --default-branch",
    "gh release": "--clobber --cleanup-tag",
    "gh api": "--method=|-X= --field=|-F= --raw-field=|-f= --input=",
    "gh auth token|logout": "",
    "gh auth status": "--show-token|-t",
    "gh alias|config|extension|secret set|import|install|exec": "",
    "docker|podman|docker-compose rm|rmi|kill": "",
    "docker|podman (?!run$|exec$).+ rm|remove|prune|reset|kill": "",
    "docker|podman rm": "--force|-f --volumes|-v",
    "docker|podman (?!run$|exec$).+ prune": "--all|-a --volumes",
    "docker|podman compose down|rm": "--volumes|-v --rmi",
    "docker|podman compose up": "--renew-anon-volumes|-V",
    "docker-compose down|rm|up": "--volumes|-v --rmi --renew-anon-volumes|-V",
    "docker|podman|docker-compose": "--privileged --pid= --cap-add= --device= --security-opt="
    " --mount= --volumes-from= --use-api-socket",
    "rm": "--recursive|-r|-R",
    "chmod|chown|chgrp": "--recursive|-R",
    "rsync": "--delete|--delete-before|--delete-during|--delete-delay|--delete-after"
    " --delete-excluded --remove-source-files --rsh=|-e=",
    "ssh|scp": "-F=",
    "kubectl delete|drain|replace": "",
    "kubectl": "--force --prune --kubeconfig=",
    "helm uninstall|delete|rollback": "",
    "terraform|tofu|pulumi destroy": "",
    "aws .+ rm|rb|delete-.*|terminate-.*": "",
    "aws s3 sync": "--delete",
    "npm|pnpm|yarn|cargo unpublish|deprecate|yank": "",
}
# Destructive words that follow no syntax of options.
_DESTRUCTIVE_WORDS = {
    "find": r"-delete",
    "terraform|tofu": r"--?destroy",
    "ssh|scp": r"(?is).*(?:(?:proxy|local|knownhosts)command|provider)[= ].*",
    "docker|podman|docker-compose": r"(?:-[a-z]*v=?|--volume=)?[/.~][^:]*:/.*",  # a bind mount
}
# The rest of the word is the value of these short options, and holds no further ones.
_VALUED_LETTERS = {"commit": "CFScmtu", "tag": "Fmu", "checkout": "b", "switch": "c", "push": "o"}
# Each is a complete option, and never the abbreviation of a longer one.
_NEVER_ABBREVIATIONS = ("--force", "--prune", "--volume", "--volumes", "--rm")
_TRANSFERS = ("push", "fetch", "pull")


class DestructiveForms:
    """Finds the destructive forms of the commands that run in one project."""

    def __init__(self, project: Project) -> None:
        self._project = project

    @cached_property
    def config(self) -> GitConfig:
        return GitConfig(source_project(self._project).root)  # Git never opens a clone unsandboxed.

    def not_allowed_by(self, rules: list[Rule], command: ShellCommand) -> set[str]:
        """Return the command's forms that the best of its matching rules does not name."""
        forms = self.find(command)
        named = (self.find(rule.command) for rule in rules if allows([rule], command))
        return min((forms - each for each in named), key=len, default=forms) if forms else forms

    def find(self, command: ShellCommand) -> set[str]:
        if is_read_only_command(command):
            return set()
        return {form for each in unwrap_command(command) for form in self._find_in_program(each)}

    def _find_in_program(self, command: ShellCommand) -> Iterator[str]:
        name, arguments = program_name(command), command[1:]
        if name == "git":
            for each in expand_git_aliases(command, self.config):
                yield from self._find_in_git(each)
            return
        yield from _match_table(_OTHER_FORMS, (ShellWord(name), *arguments))
        patterns = [
            pattern for names, pattern in _DESTRUCTIVE_WORDS.items() if re.fullmatch(names, name)
        ]
        for word in word_texts(arguments):
            in_git = ".git" in PurePath(word.casefold()).parts
            if in_git or any(re.fullmatch(pattern, word) for pattern in patterns):
                yield f"{name} {word}"

    def _find_in_git(self, git: GitCommand) -> Iterator[str]:
        name, words = f"git {git.subcommand}", word_texts(git.arguments)
        yield from (f"git {option}" for option in git.options)
        if git.is_script:
            yield " ".join([name, *words])
        command = (ShellWord("git"), ShellWord(git.subcommand), *git.arguments)
        yield from _match_table(_GIT_FORMS, command, _VALUED_LETTERS.get(git.subcommand, ""))
        operands = [word for word in words if not word.startswith("-")]
        if git.subcommand in _TRANSFERS:
            yield from self._find_in_transfer(git)
        elif git.subcommand == "checkout" and self._overwrites_files(words, operands):
            yield "git checkout --"
        elif git.subcommand == "restore" and words and not {"--staged", "-S"} & {*words[:1]}:
            yield "git restore --worktree"
        elif git.subcommand == "reset":
            yield from (f"{name} {word}" for word in operands[:1] if self._is_other_commit(word))

    def _find_in_transfer(self, git: GitCommand) -> Iterator[str]:
        """Yield the forms that are written as a repository or a refspec, not as an option."""
        name, words = f"git {git.subcommand}", word_texts(git.arguments)
        for index in first_operands(git.arguments):
            if self.config.get(f"remote.{(word := words[index])}.url"):
                if not re.fullmatch(r"-\w*o|--(pu|serv|rep)[\w-]*", words[index - 1]):
                    break  # It is the remote, and not the value of an option.
            elif re.search(r"^[/~]|:", word) or self._is_repository(word):
                yield f"{name} {word}"
        # With --prune, such a refspec deletes the branches that the other side lacks.
        yield from (f"{name} {word}" for word in words if re.search(r"\*:", word))
        if any(word.startswith("+") for word in words):
            yield f"{name} --force"
        if git.subcommand == "push" and any(re.match(r"\+?(0{40,})?:.", word) for word in words):
            yield f"{name} --delete"

    def _overwrites_files(self, words: tuple[str, ...], operands: list[str]) -> bool:
        if "--" in words:
            return True
        if "-b" in words:
            return False
        return len(operands) > 1 or any(map(self._is_pathspec, operands))

    def _is_other_commit(self, word: str) -> bool:
        return word not in ("HEAD", "@") and not self._is_pathspec(word)

    def _is_pathspec(self, word: str) -> bool:
        return bool(re.search(r"^:|[*?[]", word)) or any(map(os.path.lexists, self._paths(word)))

    def _is_repository(self, word: str) -> bool:
        inside = (f"{word}{end}/{name}" for end in ("", ".git") for name in ("HEAD", ".git"))
        return any(os.path.lexists(path) for each in inside for path in self._paths(each))

    def _paths(self, name: str) -> set[Path]:
        return {self._project.cwd / name, self._project.root / name}


def format_warning(forms: set[str]) -> str:
    named = one_line(", ".join(f"`{form}`" for form in sorted(forms)), 300)
    return f"It uses {named}, which only a rule that names it allows."


def _match_table(table: dict[str, str], command: ShellCommand, valued: str = "") -> Iterator[str]:
    for key, options in table.items():
        patterns = key.split()
        if not re.fullmatch(patterns[0], command[0].text):
            continue
        for names in _subcommands(command[1:], patterns[1:]):
            name = " ".join([command[0].text, *names])
            if not options:
                yield name
            for option in _match_options(options.split(), word_texts(command[1:]), valued):
                yield f"{name} {option}"
            # A wildcard can become any word, since a command can give a file any name.
            yield from (f"{name} {word.text}" for word in command if _is_open_glob(word))


def _subcommands(words: ShellCommand, patterns: list[str]) -> Iterator[list[str]]:
    """Yield each way in which the first operands can match the patterns."""
    if not patterns:
        yield []
        return
    for index in first_operands(words):
        if re.fullmatch(patterns[0], words[index].text) or _is_open_glob(words[index]):
            for rest in _subcommands(words[index + 1 :], patterns[1:]):
                yield [words[index].text, *rest]


def _is_open_glob(word: ShellWord) -> bool:
    return word.glob and not re.match(r"[\w.][\w.-]*/", word.text)


def _match_options(options: list[str], words: tuple[str, ...], valued: str) -> Iterator[str]:
    """Yield the options that the words give, each by its first spelling."""
    for name, value in _parse_options(words, valued):
        for option in options:
            spellings = option.replace("=", "").split("|")
            abbreviates = len(name) > 2 and name not in _NEVER_ABBREVIATIONS
            if name in spellings or (abbreviates and any(s.startswith(name) for s in spellings)):
                yield f"{spellings[0]} {value}" if option.endswith("=") else spellings[0]


def _parse_options(words: tuple[str, ...], valued: str) -> Iterator[tuple[str, str]]:
    """Yield each possible option with its possible value. Even `--` may be only a value."""
    for word, following in zip(words, (*words[1:], ""), strict=False):
        if word.startswith("--"):
            name, _, value = word.partition("=")
            yield name, value or following
        elif bundle := re.match(r"-([A-Za-z\d]+)", word):
            for end, letter in enumerate(bundle[1], 2):
                yield f"-{letter}", word[end:] or following
                if letter in valued:
                    break
