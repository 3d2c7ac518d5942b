"""What an agent hands back."""

from typing import Literal, get_args

from msgspec import Struct

Severity = Literal["critical", "warning", "suggestion"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)  # worst first


class Finding(Struct, frozen=True):
    severity: Severity
    file: str
    line: int
    title: str
    detail: str = ""
