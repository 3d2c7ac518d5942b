"""The `ask` tool: the model puts a question to the user."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError


class AskArguments(Arguments, frozen=True):
    question: str
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class AskTool(Tool[AskArguments]):
    """Ask the user only for a decision that is theirs. Put the option you recommend first."""

    name = "ask"
    arguments = AskArguments

    put: Callable[[str, tuple[str, ...]], Awaitable[str | None]]

    async def run(self, args: AskArguments, permit: Permit) -> Output:
        answer = await self.put(args.question, args.options)
        if answer is None:
            raise ToolError("Nobody is here to answer. Take the safest option and say which.")
        return Output(answer, summary=answer)
