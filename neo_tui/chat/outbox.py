"""Messages that were typed and not yet delivered."""

from dataclasses import dataclass, field

from msgspec import Struct

from neo_tui.agent.messages import Block, Prompt, text_block, well_formed
from neo_tui.chat.attachments import command_block
from neo_tui.chat.router import Turn
from neo_tui.session.entries import Command


class Letter(Struct, frozen=True):
    turn: Turn
    attachments: list[Block]

    def prompt(self, commands: list[Command]) -> Prompt:
        content = [*map(command_block, commands), *self.attachments, text_block(self.turn.text)]
        return Prompt(well_formed(content), self.turn.typed)


@dataclass
class Outbox:
    letters: list[Letter] = field(default_factory=list)

    @property
    def typed(self) -> tuple[str, ...]:
        return tuple(letter.turn.typed for letter in self.letters)

    def take_steering(self, commands: list[Command]) -> list[Prompt]:
        """Prose joins the running turn. A phase or a skill waits for a turn of its own."""
        prose = [letter for letter in self.letters if letter.turn.is_prose]
        self.letters = [letter for letter in self.letters if not letter.turn.is_prose]
        return [letter.prompt([] if number else commands) for number, letter in enumerate(prose)]

    def take_back(self) -> str:
        typed, self.letters = self.typed, []
        return "\n".join(typed)
