"""Print lines while another is being typed, on terminals with and without cursor movement."""

import sys

from prompt_toolkit.application import Application

from neo_tui.config.printable import printable


def write(text: str) -> None:
    sys.stdout.write(printable(text))
    sys.stdout.flush()


class CursorDisplay:
    """prompt-toolkit draws the typed line. Only that line is ever drawn twice."""

    def __init__(self, app: Application[str]) -> None:
        self._app = app

    def show(self, line: str) -> None:
        self._app.invalidate()

    def say(self, text: str) -> None:
        if self._app.is_running:
            self._app.renderer.erase()
        write(f"{text}\n")

    def keep(self, line: str) -> None:
        self.say(line)


class DumbDisplay:
    """Uses nothing but backspace and newline."""

    def __init__(self) -> None:
        self._shown = ""

    def show(self, line: str) -> None:
        line = printable(line)
        kept = len(self._shown)
        while not line.startswith(self._shown[:kept]):
            kept = min(kept - 1, len(line))
        gone = self._shown[kept:]
        if gone.isascii() and gone.isprintable():  # Only then is a character one column.
            sys.stdout.write("\b \b" * len(gone))
            write(line[kept:])
        else:
            write(f"\n{line}")
        self._shown = line

    def say(self, text: str) -> None:
        self.show("")
        write(f"{text}\n")

    def keep(self, line: str) -> None:
        self.show(line)
        write("\n")
        self._shown = ""
