"""Find the skills of a place. A bad one disables only itself."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from neo_tui.config.errors import ConfigError
from neo_tui.config.paths import Place, abbreviate, config_dir, real
from neo_tui.skill.parse import Skill, read_skill

Candidate = tuple[Path, str, str]  # a file, the name that its place suggests, and its source


class Skills(Struct, frozen=True):
    found: dict[str, Skill]
    problems: list[str]


def load_skills(place: Place, theirs: Skills | None = None) -> Skills:
    """Of two with one name, the nearer wins: the repository's, then the user's, then neo's."""
    own, theirs = _load(_own_candidates(), place), theirs or repository_skills(place)
    return Skills(own.found | theirs.found, own.problems + theirs.problems)


def repository_skills(place: Place) -> Skills:
    return _load(_repository_candidates(place), place)


def candidates(place: Place) -> list[Candidate]:
    return [*_own_candidates(), *_repository_candidates(place)]


def _load(found: Iterator[Candidate], place: Place) -> Skills:
    skills = Skills({}, [])
    for path, name, source in found:
        try:
            if source == "repository" and path.exists():
                _refuse_stray_link(path, place)
            skill = read_skill(path, name, source)
            skills.found[skill.name] = skill
        except (ConfigError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            skills.problems.append(f"The skill {abbreviate(path)} is not loaded: {cause}.")
    return skills


def _own_candidates() -> Iterator[Candidate]:
    yield from _skills_in(Path(__file__).with_name("bundled"), "bundled")
    yield from _shared_with_other_tools(Path.home(), "user")
    yield from _skills_in(config_dir() / "skills", "user")


def _repository_candidates(place: Place) -> Iterator[Candidate]:
    for folder in place.folders:
        if folder != Path.home().resolve():
            yield from _shared_with_other_tools(folder, "repository", place.root)
            yield from _skills_in(folder / ".neo/skills", "repository")


def _shared_with_other_tools(
    folder: Path, source: str, root: Path | None = None
) -> Iterator[Candidate]:
    commands = folder / ".claude/commands"
    if root and not real(commands).is_relative_to(root):  # A link to `/` would take minutes.
        if commands.exists():
            yield commands, "", source  # To be refused by name, as any stray link is.
    else:
        for path in sorted(commands.rglob("*.[mM][dD]")):
            yield path, ":".join(path.relative_to(commands).with_suffix("").parts), source
    yield from _skills_in(folder / ".claude/skills", source)
    yield from _skills_in(folder / ".agents/skills", source)


def _skills_in(folder: Path, source: str) -> Iterator[Candidate]:
    for path in sorted(folder.glob("*/*")):
        if path.name.lower() == "skill.md":
            yield path, path.parent.name, source


def _refuse_stray_link(path: Path, place: Place) -> None:
    """A cloned repository could link a skill to a private file, which would then be sent."""
    target = path.resolve()
    inside = target.is_relative_to(place.root) and target.suffix.lower() == ".md"
    if not (inside or target.name.lower() == "skill.md"):
        raise ConfigError(f"it links to {abbreviate(target)}")
