"""The colours of the screen, dark and light."""

from dataclasses import dataclass
from functools import cache

from rich.style import Style


# Compared by identity, since a palette is part of many cache keys.
@dataclass(frozen=True, slots=True, eq=False)
class Palette:
    name: str
    dark: bool

    background: str
    surface: str
    border: str
    selection: str
    match: str

    text: str
    muted: str
    faint: str
    accent: str
    good: str
    warning: str
    bad: str

    added: str
    removed: str

    keyword: str
    string: str
    number: str
    function: str
    type: str
    comment: str


DARK = Palette(
    name="dark",
    dark=True,
    background="#17181c",
    surface="#212329",
    border="#3a3d46",
    selection="#2e4470",
    match="#5c4a16",
    text="#dcdee3",
    muted="#a3a7b2",
    faint="#787d8a",
    accent="#8ab0f8",
    good="#8ccf9a",
    warning="#e6c07b",
    bad="#f28b8f",
    added="#183022",
    removed="#3a1e23",
    keyword="#c5a3f0",
    string="#a5d3a0",
    number="#eeb088",
    function="#8ab0f8",
    type="#7fcfd0",
    comment="#a2a6b0",
)

LIGHT = Palette(
    name="light",
    dark=False,
    background="#fcfcfb",
    surface="#f1f1ef",
    border="#d3d4d6",
    selection="#cbdefb",
    match="#fbe7a1",
    text="#25282e",
    muted="#565b66",
    faint="#7c818c",
    accent="#2a5cc4",
    good="#1c7038",
    warning="#8f5c00",
    bad="#b92c36",
    added="#e0f5e3",
    removed="#fde6e5",
    keyword="#7038b8",
    string="#25702f",
    number="#98460e",
    function="#2a5cc4",
    type="#0b6c72",
    comment="#696e79",
)


@cache
def style(
    color: str | None = None,
    bgcolor: str | None = None,
    bold: bool = False,
    italic: bool = False,
    underline: bool = False,
    strike: bool = False,
) -> Style:
    """A shared style. What it does not turn on is inherited from the style it is added to."""
    return Style(
        color=color,
        bgcolor=bgcolor,
        bold=bold or None,
        italic=italic or None,
        underline=underline or None,
        strike=strike or None,
    )
