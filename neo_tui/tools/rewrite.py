"""What `write_file` and `edit_file` share: check the file, show the change, then make it."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from neo_tui.repo.hunks import Diff, diff_between
from neo_tui.safety.actions import Write
from neo_tui.tools import disk
from neo_tui.tools.seen import Seen, fingerprint
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError
from neo_tui.tools.workspace import Workspace, at_workspace

BOM = "\ufeff"


class RewriteArguments(Arguments, frozen=True):
    path: str


A = TypeVar("A", bound=RewriteArguments)


class Original(Struct, frozen=True):
    """A file as it is now. Bytes that are not UTF-8 are held as surrogates, and so survive."""

    text: str
    was_read: bool


class Change(Struct, frozen=True):
    before: bytes | None  # None: there is no such file yet
    after: bytes
    diff: Diff


@dataclass(frozen=True)
class Rewrite(Tool[A]):
    workspace: Workspace
    seen: Seen

    @staticmethod
    @abstractmethod
    def rewritten(args: A, original: Original | None) -> str:
        """The whole new text of the file."""

    @at_workspace
    async def action(self, args: A) -> Write:
        path = self.workspace.resolve(args.path)
        change = await self.workspace.call(_plan, path, self.seen.of(path), self.rewritten, args)
        return Write(path, change.diff.hunks)

    @at_workspace
    async def run(self, args: A, permit: Permit) -> Output:
        path = permit.confirm(self.workspace.resolve(args.path))
        seen = self.seen.of(path)
        change = await self.workspace.call(_make, path, seen, self.rewritten, args)
        if seen or change.before is None:  # To edit a part of a file is not to have read it.
            self.seen.note(path, fingerprint(change.after))
        name = self.workspace.relative(path)
        if change.after == change.before:
            return Output(f"{name} already has this content.", "unchanged")
        counts = f"+{change.diff.added} −{change.diff.removed}"
        verb = "Created" if change.before is None else "Changed"
        return Output(f"{verb} {name}: {counts}.", counts, change.diff.hunks)


def _plan(
    path: Path, seen: bytes | None, rewritten: Callable[[A, Original | None], str], args: A
) -> Change:
    before = original = None
    if path.exists():
        before, size = disk.read_start(path)
        if size > disk.MAX_BYTES:
            raise ToolError(f"{args.path} is over {disk.MAX_SIZE}. Use bash to change it.")
        disk.require_text(path, before)
        if seen and seen != fingerprint(before):
            raise ToolError(f"{args.path} has changed since you read it. Read it again first.")
        original = Original(before.decode(errors="surrogateescape"), was_read=bool(seen))
    try:
        after = rewritten(args, original).encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise ToolError("The new text holds half of a surrogate pair. Send it whole.") from None
    return Change(before, after, diff_between(before or b"", after))


def _make(
    path: Path, seen: bytes | None, rewritten: Callable[[A, Original | None], str], args: A
) -> Change:
    """Plan afresh, since the file may have changed while the person was being asked."""
    change = _plan(path, seen, rewritten, args)
    if change.after != change.before:
        disk.write(path, change.after)
    return change


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def usual_line_end(text: str) -> str:
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
