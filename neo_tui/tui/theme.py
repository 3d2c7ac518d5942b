"""Choose a palette, and lend its colours to Textual's own widgets."""

import os

from textual.theme import Theme

from neo_tui.tui.render.palette import DARK, LIGHT, Palette

PALETTES = {palette.name: palette for palette in (DARK, LIGHT)}


def palette_for(setting: str) -> Palette:
    """`auto` goes by the background that the terminal names in COLORFGBG."""
    background = os.environ.get("COLORFGBG", "").rpartition(";")[2]
    return PALETTES.get(setting, LIGHT if background in ("7", "15") else DARK)


def theme_of(palette: Palette) -> Theme:
    return Theme(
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
