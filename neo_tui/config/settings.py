"""Every setting, with its type and its default."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Effort = Literal["low", "medium", "high", "xhigh", "max"]


class PhaseSettings(Struct, frozen=True):
    description: str | None = None
    prompt: str | None = None
    read_only: bool | None = None


class Permissions(Struct, frozen=True):
    """Each rule is the name of a tool, or the first words of a shell command."""

    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class Settings(Struct, frozen=True):
    provider: Literal["anthropic"] = "anthropic"
    base_url: str | None = None
    model: str = "opus"
    effort: Effort | None = None
    context_window: Annotated[int, Meta(ge=4_000)] | None = None
    theme: Literal["auto", "dark", "light"] = "auto"
    phases: dict[str, PhaseSettings] = field(default_factory=dict)
    permissions: Permissions = Permissions()
