"""The glyph and colour of a finding, wherever it is shown."""

from neo_tui.role.results import Severity
from neo_tui.tui.render.palette import Palette


def severity_mark(severity: Severity, palette: Palette) -> tuple[str, str]:
    return {
        "critical": ("✗", palette.bad),
        "warning": ("!", palette.warning),
        "suggestion": ("·", palette.accent),
    }[severity]
