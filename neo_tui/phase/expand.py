"""Turn the invocation of a phase into the one message that the model gets."""

from neo_tui.phase.definitions import Phase

_NO_ARGUMENTS = "Apply this to the current repository and our conversation so far."


def expand(phase: Phase, arguments: str) -> str:
    """The arguments are the person's words: they are passed on as typed, never parsed."""
    request = f"Request: {arguments}" if arguments else _NO_ARGUMENTS
    return f"{phase.prompt.strip()}\n\n{request}"
