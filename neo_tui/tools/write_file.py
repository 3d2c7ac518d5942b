"""The `write_file` tool: create a file, or replace one that the session has read."""

from neo_tui.tools.rewrite import BOM, Original, Rewrite, RewriteArguments, usual_line_end, with_lf
from neo_tui.tools.tool import ToolError


class WriteFileArguments(RewriteArguments, frozen=True):
    content: str


class WriteFile(Rewrite[WriteFileArguments]):
    """Create a file, with any missing folders, or replace one that you have read. To change part
    of a file, use edit_file."""

    name = "write_file"
    arguments = WriteFileArguments

    @staticmethod
    def rewritten(args: WriteFileArguments, original: Original | None) -> str:
        if original is None:
            return args.content
        if original.text and not original.was_read:
            raise ToolError(f"{args.path} exists and you have not read it. Read it first.")
        text = args.content
        if usual_line_end(original.text) == "\r\n":
            text = with_lf(text).replace("\n", "\r\n")
        return BOM + text.removeprefix(BOM) if original.text.startswith(BOM) else text
