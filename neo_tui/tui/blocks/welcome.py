"""The first screen of a new session."""

from collections.abc import Sequence

from neo_tui.chat.launch import Launch
from neo_tui.tui.blocks.item import Item
from neo_tui.tui.render.line import BLANK, Line, Span, clip, wrap
from neo_tui.tui.render.palette import Palette, style

MOST_PHASES = 8
_KEYS = {"anthropic": "an Anthropic API key", "openai": "an OpenAI API key"}
_SERVERS = {"openai": "OPENAI_BASE_URL"}
_SIGILS = (("/", "commands"), ("@", "files"), ("$", "skills"), ("!", "shell"), ("F2", "actions"))


class Welcome(Item):
    def __init__(self, launch: Launch, needs_key: bool) -> None:
        self.phases = list(launch.phases.values())[:MOST_PHASES]
        self.needs_key = needs_key
        self.provider = launch.config.settings.provider

    def rows(self, width: int, palette: Palette) -> Sequence[Line]:
        accent, muted, faint = style(palette.accent), style(palette.muted), style(palette.faint)
        title = [("neo", style(palette.accent, bold=True)), ("  Ask, or run a phase.", muted)]
        column = max(len(phase.name) for phase in self.phases) + 4
        phases = [
            clip(
                [(f"/{phase.name}".ljust(column), style(palette.text)), (phase.description, faint)],
                width,
            )
            for phase in self.phases
        ]
        sigils = [span for key, use in _SIGILS for span in ((key, muted), (f" {use}   ", faint))]
        rows = [clip(title, width), BLANK, *phases, BLANK, clip(sigils, width)]
        if self.needs_key:
            text = style(palette.text)
            ways: list[Span] = [
                ("To get going, ", text),
                (f"paste {_KEYS.get(self.provider, 'an API key')}", accent),
                (" below and press Enter.\nOr set ", text),
                (_SERVERS.get(self.provider, "ANTHROPIC_BASE_URL"), accent),
                (" to a local server, such as llama.cpp.", text),
            ]
            rows += [BLANK, *wrap(ways, width)]
        return rows
