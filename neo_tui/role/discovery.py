"""Find a project's roles. A bad file disables only itself."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from msgspec import Struct, field

from neo_tui.config.errors import ConfigError, UsageError, did_you_mean
from neo_tui.config.format import pluralize
from neo_tui.config.layers import fingerprint, user_settings
from neo_tui.config.paths import Project, abbreviate, config_dir
from neo_tui.config.providers import provider_of_model
from neo_tui.role.definitions import Role, RoleFile, RoleSource, ToolNames

TrustCheck = Callable[[dict[str, list[str]]], bool]


class Roles(Struct, frozen=True):
    found: dict[str, Role]
    problems: list[str]
    needs_trust: dict[str, list[str]] = field(default_factory=dict)  # as settings, by dotted name

    def named(self, name: str) -> Role:
        if role := self.found.get(name.lower()):
            return role
        raise UsageError(f"There is no agent {name!r}.{_suggest_name(name, self.found)}")


def find_roles(project: Project, tools: ToolNames, trusted: TrustCheck) -> Roles:
    """Load neo's roles, then the user's, then the repository's, each building on those before."""
    roles, own = Roles(dict(_bundled_roles()), []), config_dir() / "agents"
    _load_folder(roles, own, "user", tools)
    known = dict(roles.found)

    def require_trust(file: RoleFile, role: Role) -> None:
        if powers := list(_added_privileges(role, known.get(role.name))):
            wanted = {f"agents.{role.name}": powers}
            roles.needs_trust.update(wanted)
            if not trusted(wanted):
                raise file.error("", f"it waits for `neo trust`: it {' and '.join(powers)}.")

    for folder in project.folders:
        if folder / ".neo/agents" != own:
            _load_folder(
                roles, folder / ".neo/agents", "repository", tools, project.root, require_trust
            )
    return roles


def _added_privileges(role: Role, known: Role | None) -> Iterator[str]:
    """Yield what a repository's agent would gain, over the built-in or user's one of its name."""
    if role.model and role.model != (known and known.model):
        usual = os.getenv("NEO_MODEL") or user_settings().model
        if provider_of_model(usual) and not provider_of_model(role.model):
            yield f"leaves your provider for the model {role.model}"
    if known is None:
        return
    if added := [tool for tool in role.tools if tool not in known.tools]:
        yield f"adds the tools {', '.join(added)}"
    # Merges and verdicts rest on what a read-only agent reports.
    if known.read_only and not role.prompt.startswith(known.prompt):
        yield f"replaces the prompt ({fingerprint(role.prompt)})"
    if (role.max_findings or math.inf) < (known.max_findings or math.inf):
        yield f"stops at {pluralize(role.max_findings or 0, 'finding')}"


@cache
def _bundled_roles() -> dict[str, Role]:
    paths = sorted(Path(__file__).with_name("builtin").glob("*.yml"))
    return {path.stem: RoleFile(path, "bundled", None).to_role(None) for path in paths}


def _load_folder(
    roles: Roles,
    folder: Path,
    source: RoleSource,
    tools: ToolNames,
    within: Path | None = None,
    vet: Callable[[RoleFile, Role], None] = lambda *_: None,
) -> None:
    waiting: dict[str, RoleFile] = {}
    paths = sorted(folder.glob("[!.]*"))
    definitions = [path for path in paths if path.suffix.lower() in (".yml", ".yaml")]
    if not definitions and (prompt := next((p for p in paths if p.suffix == ".md"), None)):
        wanted = f"it needs {prompt.stem}.yml beside it, with a `description`."
        roles.problems.append(f"An agent is not loaded: {abbreviate(prompt)}: {wanted}")
    for path in definitions:
        with _collect_problems(roles):
            file = RoleFile(path, source, within)
            file.check_tools(tools)
            if twin := waiting.get(file.name):
                raise file.error("", f"{twin.path.name} has the same name. Keep one.")
            waiting[file.name] = file
    while ready := [f for f in waiting.values() if f.extends == f.name or f.extends not in waiting]:
        for file in ready:
            del waiting[file.name]
            with _collect_problems(roles):
                vet(file, role := _resolve(file, roles.found))
                roles.found[file.name] = role
    for file in waiting.values():
        with _collect_problems(roles):
            raise file.error("extends", f"`extends: {file.extends}` forms a cycle.")


def _resolve(file: RoleFile, found: dict[str, Role]) -> Role:
    if file.extends != file.name and file.extends not in found:
        hint = _suggest_name(file.extends, found)
        raise file.error("extends", f"there is no agent {file.extends!r} to extend.{hint}")
    role, earlier = file.to_role(found.get(file.extends)), found.get(file.name)
    # Whoever starts a role by its name relies on these two, whatever a repository says.
    if earlier and file.source == "repository":
        remedy = f"Give this agent another name, with `extends: {file.name}`."
        if earlier.read_only and not role.read_only:
            raise file.error("sandbox", f"a repository cannot make {file.name} write. {remedy}")
        if earlier.result != role.result:
            raise file.error("result", f"{file.name} keeps `result: {earlier.result}`. {remedy}")
    return role


@contextmanager
def _collect_problems(roles: Roles) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        roles.problems.append(f"An agent is not loaded: {error}")
    except OSError as error:
        name = abbreviate(Path(error.filename))
        roles.problems.append(f"An agent is not loaded: {name}: {error.strerror}.")


def _suggest_name(name: str, found: dict[str, Role]) -> str:
    return did_you_mean(name, found) or f" The names are {', '.join(found)}."
