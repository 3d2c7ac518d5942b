"""Find and parse a project's skills, which are Markdown files with optional YAML front matter."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from neo_tui.config.errors import ConfigError
from neo_tui.config.format import one_line
from neo_tui.config.paths import Project, abbreviate, config_dir, read_text, real_path

MAX_BYTES = 500_000
MAX_FRONT_MATTER = 20_000  # characters: YAML is slow to read
SKILL_NAME = re.compile(r"\w[\w:-]*")

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_BARE_VALUE = re.compile(r"^([\w-]+):[ \t\xa0]+([^\s\"'|>].*(?:\n[ \t]+\S.*)*)", re.MULTILINE)


class Skill(Struct, frozen=True):
    name: str
    description: str
    body: str
    path: Path
    source: str  # bundled, user or repository
    for_model: bool = True

    def render(self, arguments: str = "") -> str:
        body = self.body.replace("$ARGUMENTS", arguments)
        return f'<skill name="{self.name}" folder="{self.path.parent}">\n{body}\n</skill>'


def read_skill(path: Path, default_name: str, source: str) -> Skill:
    text = read_text(path, MAX_BYTES)
    fields: dict[str, str] = {}
    if found := _FRONT_MATTER.match(text):
        fields, text = _parse_front_matter(found[1]), text[found.end() :]
    elif text.lstrip().startswith("---"):
        raise ConfigError("its front matter has no closing ---")
    if not (body := text.strip()):
        raise ConfigError("it has no instructions")
    name = "-".join((fields.get("name") or default_name).lower().split())
    if not SKILL_NAME.fullmatch(name):
        raise ConfigError(f"its name {name!r} may hold only letters, digits, - and _")
    description = one_line(fields.get("description") or body.splitlines()[0].lstrip("# "), 1024)
    hidden = fields.get("disable-model-invocation", "").lower() in ("true", "yes")
    return Skill(name, description, body, path, source, for_model=not hidden)


@lru_cache(1024)  # Skills are read again at each use, and parsing is most of that cost.
def _parse_front_matter(source: str) -> dict[str, str]:
    import yaml

    def quoted(found: re.Match[str]) -> str:
        return f"{found[1]}: {json.dumps(' '.join(found[2].split()), ensure_ascii=False)}"

    if len(source) > MAX_FRONT_MATTER:
        raise ConfigError(f"its front matter is over {MAX_FRONT_MATTER:,} characters")
    # Other tools take `description: Ship it: test first`, which is not YAML until it is quoted.
    for attempt in (source, _BARE_VALUE.sub(quoted, source)):
        try:
            fields: Any = yaml.load(attempt, yaml.BaseLoader) or {}
        except (yaml.YAMLError, RecursionError):
            continue
        if isinstance(fields, dict):
            return {key.lower(): value for key, value in fields.items() if isinstance(value, str)}
    raise ConfigError("its front matter is not `key: value` lines")


SkillFile = tuple[Path, str, str]  # a file, the name that its path suggests, and its source


class Skills(Struct, frozen=True):
    found: dict[str, Skill]
    problems: list[str]


def load_skills(project: Project, theirs: Skills | None = None) -> Skills:
    """Load all skills.

    For one name, the repository's overrides the user's, which overrides neo's.
    """
    own, theirs = _load(_user_skill_files(), project), theirs or load_repository_skills(project)
    return Skills(own.found | theirs.found, own.problems + theirs.problems)


def load_repository_skills(project: Project) -> Skills:
    return _load(_repository_skill_files(project), project)


def _load(found: Iterator[SkillFile], project: Project) -> Skills:
    skills = Skills({}, [])
    for path, name, source in found:
        try:
            if source == "repository" and path.exists():
                _reject_unsafe_symlink(path, project)
            skill = read_skill(path, name, source)
            skills.found[skill.name] = skill
        except (ConfigError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            skills.problems.append(f"The skill {abbreviate(path)} is not loaded: {cause}.")
    return skills


def _user_skill_files() -> Iterator[SkillFile]:
    yield from _skill_files_in(Path(__file__).with_name("bundled"), "bundled")
    yield from _third_party_skill_files(Path.home(), "user")
    yield from _skill_files_in(config_dir() / "skills", "user")


def _repository_skill_files(project: Project) -> Iterator[SkillFile]:
    for folder in project.folders:
        if folder != Path.home().resolve():
            yield from _third_party_skill_files(folder, "repository", project.root)
            yield from _skill_files_in(folder / ".neo/skills", "repository")


def _third_party_skill_files(
    folder: Path, source: str, root: Path | None = None
) -> Iterator[SkillFile]:
    commands = folder / ".claude/commands"
    if root and not real_path(commands).is_relative_to(root):  # A link to `/` would take minutes.
        if commands.exists():
            yield commands, "", source  # To be refused by name, as any stray link is.
    else:
        for path in sorted(commands.rglob("*.[mM][dD]")):
            yield path, ":".join(path.relative_to(commands).with_suffix("").parts), source
    yield from _skill_files_in(folder / ".claude/skills", source)
    yield from _skill_files_in(folder / ".agents/skills", source)


def _skill_files_in(folder: Path, source: str) -> Iterator[SkillFile]:
    for path in sorted(folder.glob("*/*")):
        if path.name.lower() == "skill.md":
            yield path, path.parent.name, source


def _reject_unsafe_symlink(path: Path, project: Project) -> None:
    """Reject a link that could lead to a private file, which would then be sent to the model."""
    target = path.resolve()
    inside = target.is_relative_to(project.root) and target.suffix.lower() == ".md"
    if not (inside or target.name.lower() == "skill.md"):
        raise ConfigError(f"it links to {abbreviate(target)}")
