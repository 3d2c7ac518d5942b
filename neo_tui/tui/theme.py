"""Choose a palette, and apply its colours to Textual's own widgets."""

import os
from typing import Any

from textual.app import App
from textual.theme import Theme

from neo_tui.tui.render.palette import DARK, LIGHT, PALETTES, Palette


def choose_palette(setting: str) -> Palette:
    """Return the named palette. `auto` follows the terminal's background in COLORFGBG."""
    background = os.environ.get("COLORFGBG", "").rpartition(";")[2]
    return PALETTES.get(setting, LIGHT if background in ("7", "15") else DARK)


def apply_palette(app: App[Any], palette: Palette) -> None:
    theme = Theme(
        name=palette.name,
        dark=palette.dark,
        primary=palette.accent,
        foreground=palette.text,
        background=palette.background,
        surface=palette.surface,
        variables={
            "border": palette.border,
            "text-muted": palette.faint,
            "input-cursor-background": palette.text,
            "input-cursor-foreground": palette.background,
            "input-selection-background": palette.selection,
        },
    )
    app.register_theme(theme)
    app.theme = theme.name
