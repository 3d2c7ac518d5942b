"""`neo doctor`: what works, what does not, and the command that mends it."""

import asyncio
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Literal

import click
from msgspec import Struct
from msgspec.structs import asdict

from neo_tui.cli.output import json_option, note, say, say_json
from neo_tui.cli.root import Options
from neo_tui.config.credentials import key_files, key_variable
from neo_tui.config.errors import NeoError
from neo_tui.config.layers import Config
from neo_tui.config.paths import Place, abbreviate
from neo_tui.config.programs import find_program, own_path
from neo_tui.config.settings import ClusterSettings, Settings
from neo_tui.config.wording import counted, one_line
from neo_tui.providers.connections import Connections
from neo_tui.repo.checkpoints.health import examine
from neo_tui.repo.checkpoints.prune import HISTORY_DAYS
from neo_tui.repo.checkpoints.store import checkpoints_dir
from neo_tui.repo.checkpoints.values import listed
from neo_tui.repo.git import Git
from neo_tui.repo.github.gh import run_gh
from neo_tui.runs.cluster.address import require_cluster, size_of
from neo_tui.runs.cluster.placements import live_by_node
from neo_tui.runs.pipeline.library import Library
from neo_tui.safety.actions import Execute
from neo_tui.safety.grant import Access, Grant
from neo_tui.safety.programs import installing
from neo_tui.safety.sandbox.probe import SandboxState
from neo_tui.safety.trust import is_trusted, load_trusted_config
from neo_tui.session.approvals import Approvals
from neo_tui.session.recovery import find_damage
from neo_tui.skill.discovery import load_skills
from neo_tui.store.database import connect, database_path
from neo_tui.store.repositories import repository_id
from neo_tui.supervisor.records import list_supervisors
from neo_tui.supervisor.schedules import list_schedules
from neo_tui.supervisor.watches.records import list_watches
from neo_tui.supervisor.webhooks.records import list_webhooks
from neo_tui.tools.tool import Permit
from neo_tui.tools.workspace import Workspace

OLDEST_GIT = (2, 31)
_GITHUB_HOST = re.compile(r"(?:@|//)([\w.-]*github[\w.-]*)[:/]")
_GLYPHS = {"ok": "✓", "warning": "!", "failed": "✗"}
# Each command, with the files that show that a project has a use for it.
_INTERPRETERS = {
    "python3 --version": ("pyproject.toml", "setup.py", "requirements.txt"),
    ".venv/bin/python --version": (".venv",),
    "uv --version": ("uv.lock",),
    "node --version": ("package.json",),
    "npm --version": ("package-lock.json",),
    "cargo --version": ("Cargo.toml",),
    "go version": ("go.mod",),
    "ruby --version": ("Gemfile",),
    "java -version": ("pom.xml", "build.gradle", "build.gradle.kts"),
    "make --version": ("Makefile",),
}


class Check(Struct, frozen=True):
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str = ""
    fixable: bool = False  # --fix may run the remedy


@click.command()
@click.option(
    "--fix",
    is_flag=True,
    help="Install what is missing, repair the database, and make neo's files private.",
)
@json_option
@click.pass_obj
def doctor(options: Options, fix: bool, output: str) -> int:
    """Check what works here, and how to mend what does not."""
    checks = _examine(options.place)
    if fix and (remedies := [check.remedy for check in checks if check.fixable]):
        for remedy in remedies:
            _run(remedy)
        checks = _examine(options.place)
    if output == "json":
        say_json([asdict(check) for check in checks])
    else:
        _print(checks, offer_fix=not fix)
    return int(any(check.status == "failed" for check in checks))


def _print(checks: list[Check], offer_fix: bool) -> None:
    width = max(len(check.name) for check in checks)
    for check in checks:
        say(f"{_GLYPHS[check.status]} {check.name:<{width}}  {check.detail}")
        if check.remedy:
            say(f"{'':<{width + 4}}Mend it: {check.remedy}")
    if offer_fix and (names := [check.name for check in checks if check.fixable]):
        note(f"`neo doctor --fix` mends: {', '.join(names)}.")


def _run(remedy: str) -> None:
    note(f"Running: {remedy}")
    program, *arguments = shlex.split(remedy)
    command = [sys.executable, "-P", "-m", "neo_tui"] if program == "neo" else [program]
    env = os.environ | {"PATH": own_path()}
    try:
        subprocess.run([*command, *arguments], stdout=sys.stderr, env=env, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        note(f"That failed: {error}")


def _examine(place: Place) -> list[Check]:
    try:
        config, settings = load_trusted_config(place), Check("settings", "ok", "valid")
    except NeoError as error:
        config, settings = (
            Config(place, Settings(), {}, {}),
            Check("settings", "failed", str(error)),
        )
    if config.problems:
        settings = Check("settings", "warning", " ".join(config.problems))
    elif config.withheld:
        waiting = f"{', '.join(config.withheld)} of this repository are not trusted"
        settings = Check("settings", "warning", waiting, "neo trust")
    checks = [settings, _model(config.settings), _database(), *_checkpoints(place), _privacy()]
    checks += [_git(place), _ripgrep()]
    checks += [*asyncio.run(_sandbox(config)), _definitions(place), *_github(place), *_supervisor()]
    return [*checks, *_cluster(config.settings.runs.cluster)]


def _model(settings: Settings) -> Check:
    connections = Connections(settings)
    provider = connections.model(settings.model).provider
    if connections.needs_key:
        return Check("model", "failed", "There is no key.", f"export {key_variable(provider)}=…")
    source = "a server of your own" if connections.to[provider].is_custom else provider
    return Check("model", "ok", f"{settings.model}, from {source}; no request was sent")


def _database() -> Check:
    name = abbreviate(database_path())
    try:
        damage = find_damage()
    except (NeoError, sqlite3.Error) as error:
        return Check("database", "failed", str(error))
    if damage:
        detail = f"{name} is damaged: {damage}."
        return Check("database", "failed", detail, "neo repair", fixable=True)
    return Check("database", "ok", name)


def _checkpoints(place: Place) -> list[Check]:
    try:
        with closing(connect()) as db:
            repository = repository_id(db, place)
    except (NeoError, sqlite3.Error):  # The database has its own check.
        return []
    try:
        health = examine(place, str(repository))
    except NeoError as error:
        return [Check("checkpoints", "failed", str(error))]
    folder = abbreviate(checkpoints_dir())
    size = f"{health.size / 1e6:,.1f} MB in {folder}, kept for up to {HISTORY_DAYS} days"
    if health.is_full:
        remedy = f"Free some disk space, or delete {folder}, which gives up earlier turns' undo."
        return [Check("checkpoints", "failed", f"There is no room for more: {size}.", remedy)]
    problems = [f"None covers {listed(health.gaps)}."] if health.gaps else []
    remedy = ""
    if not health.can_link:
        problems.append("This folder is on another file system, so large files cannot be linked.")
        remedy = "Set NEO_HOME to a folder on the project's file system."
    if problems:
        return [Check("checkpoints", "warning", " ".join([f"{size}.", *problems]), remedy)]
    return [Check("checkpoints", "ok", size)]


def _privacy() -> Check:
    files = (*key_files(), *database_path().parent.glob(f"{database_path().name}*"))
    if exposed := [file for file in files if file.is_file() and file.stat().st_mode & 0o077]:
        detail = f"Other users can read {', '.join(map(abbreviate, exposed))}."
        remedy = shlex.join(["chmod", "600", *map(str, exposed)])
        return Check("privacy", "failed", detail, remedy, fixable=True)
    return Check("privacy", "ok", "only you can read the saved key and sessions")


def _git(place: Place) -> Check:
    try:
        version = Git(place.cwd).lines("version")[0]
    except NeoError as error:
        missing = not find_program("git")
        return Check("git", "failed", str(error), installing("git") * missing, fixable=missing)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        detail = f"{version} is older than {'.'.join(map(str, OLDEST_GIT))}."
        return Check("git", "failed", detail, installing("git"))
    return Check("git", "ok", version)


def _ripgrep() -> Check:
    if find_program("rg"):
        return Check("search", "ok", "ripgrep")
    detail = "ripgrep is not installed, so searches use git, which is slower."
    return Check("search", "warning", detail, installing("ripgrep"), fixable=True)


def _definitions(place: Place) -> Check:
    skills, library = load_skills(place), Library(place)
    pipelines, problems = library.survey()
    if problems := [*skills.problems, *library.roles.problems, *problems]:
        return Check("definitions", "warning", " ".join(problems))
    if waiting := [each.name for each in pipelines if not is_trusted(place, each.needs_trust)]:
        detail = f"Pipelines of this repository are not trusted: {', '.join(waiting)}."
        return Check("definitions", "warning", detail, "neo trust")
    found = {
        "skill": len(skills.found),
        "agent": len(library.roles.found),
        "pipeline": len(pipelines),
    }
    return Check("definitions", "ok", ", ".join(counted(found[noun], noun) for noun in found))


def _github(place: Place) -> list[Check]:
    """Only where a remote shows a use for it."""
    try:
        remotes = " ".join(Git(place.cwd).lines("remote", "--verbose")).lower()
    except NeoError:  # It is no repository, or another check tells what ails git.
        return []
    if not (host := _GITHUB_HOST.search(remotes)):
        return []
    if not find_program("gh"):
        detail = "gh is not installed, and pull requests need it."
        return [Check("github", "warning", detail, "Install it from https://cli.github.com.")]
    with suppress(NeoError):
        for name in (host[1], "github.com"):  # The first may be an alias in ssh's settings.
            if not run_gh("auth", "token", f"--hostname={name}").returncode:
                return [Check("github", "ok", f"gh has a login to {name}; no request was sent")]
    detail = "gh is not logged in, and pull requests need that."
    return [Check("github", "warning", detail, "gh auth login")]


def _supervisor() -> list[Check]:
    """Only if one runs, or something waits for one."""
    try:
        with closing(connect()) as db:
            running = [each for each in list_supervisors(db) if each.is_running]
            duties = {
                "schedules": any(each.status == "active" for each in list_schedules(db)),
                "watches": list_watches(db),
                "webhooks": list_webhooks(db),
            }
    except (NeoError, sqlite3.Error):  # The database has its own check.
        return []
    if not running and (waiting := ", ".join(name for name in duties if duties[name])):
        detail = f"None is running, so these wait: {waiting}."
        return [Check("supervisor", "warning", detail, "neo supervise --detach")]
    return [
        Check(f"supervisor {each.name}", "warning", one_line(each.trouble, 300))
        if each.trouble
        else Check(f"supervisor {each.name}", "ok", f"process {each.pid}")
        for each in running
    ]


async def _sandbox(config: Config) -> list[Check]:
    workspace = Workspace(config.place, config.settings.sandbox)
    try:
        state = await workspace.sandbox.state()
        # They are the repository's programs, so without a sandbox none is run.
        commands = _trials(config.place) if state.name else ()
        return [_backend(state), *[await _try(command, workspace, config) for command in commands]]
    finally:
        await workspace.close()


def _cluster(settings: ClusterSettings) -> list[Check]:
    if not settings.address:
        return []
    try:
        address = require_cluster(settings)
        from neo_tui.runs.cluster.survey import survey

        nodes = survey(settings)
        with closing(connect()) as db:
            placed = live_by_node(db)
    except NeoError as error:
        return [Check("cluster", "failed", str(error))]
    checks, room = [], 0
    for node, objection in nodes:
        runs = ", ".join(placed.get(node.id, ()))
        parts = [size_of(node.cpus, node.memory_gb), runs and f"runs {runs}", objection]
        parts += ["too small for a run"] * (not node.room_for(settings))
        detail = " · ".join(filter(None, parts))
        checks.append(Check(f"node {node.name}", "warning" if objection else "ok", detail))
        room += 0 if objection else node.room_for(settings)
    each = size_of(settings.cpus, settings.memory_gb)
    detail = f"{address} can hold {counted(room, 'run')} of {each}"
    remedy = "" if room else "Add a node, or lower runs.cluster.cpus and runs.cluster.memory_gb."
    return [Check("cluster", "ok" if room else "warning", detail, remedy), *checks]


def _backend(state: SandboxState) -> Check:
    if state.fault is None:
        return Check("sandbox", "ok", state.name)
    cause, remedy, fixable = state.fault.cause, state.fault.remedy, state.fault.installs
    if state.name:
        detail = f"{cause}, so {state.name} stands in. It cannot guard .git or .env."
        return Check("sandbox", "warning", detail, remedy, fixable)
    return Check("sandbox", "failed", f"{cause}, so commands ask first.", remedy, fixable)


def _trials(place: Place) -> Iterator[str]:
    if place.git_dir:
        yield "git status --short --branch"
    for command, marks in _INTERPRETERS.items():
        folders = [place.cwd] if command.startswith(".") else place.folders
        if any((folder / mark).exists() for folder in folders for mark in marks):
            yield command


async def _try(command: str, workspace: Workspace, config: Config) -> Check:
    """As in a read-only turn, with what the settings and the saved rules grant."""
    program, grant = command.split()[0], Grant(Access.READ)
    name = f"sandboxed {program}"
    try:
        needs = Approvals(config, None, workspace).gate.needs_of(Execute(command), grant)
        result = await workspace.run(command, 30, Permit("doctor", grant, needs=needs))
    except NeoError as error:
        return Check(name, "failed", str(error))
    if result.status == 0:
        return Check(name, "ok", one_line(result.output.partition("\n")[0], 100))
    if result.status == 127 and not shutil.which(program):
        return Check(name, "warning", "This project uses it, but it is not installed.")
    detail = one_line(result.output, 300) or "It failed without a word."
    remedy = "Add what it cannot reach to sandbox.paths, sandbox.hosts or sandbox.ports."
    return Check(name, "failed", detail, remedy * bool(result.advice))
