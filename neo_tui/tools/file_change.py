"""What `write_file` and `edit_file` share: check the file, show the change, then make it."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from neo_tui.repo.diff import TextDiff, diff_between
from neo_tui.safety.actions import WriteAction
from neo_tui.safety.protected_paths import PathGuard
from neo_tui.tools import file_io
from neo_tui.tools.read_tracker import FileView, ReadRange, ReadTracker, fingerprint
from neo_tui.tools.tool import Arguments, Output, Permit, Tool, ToolError
from neo_tui.tools.workspace import Workspace

BOM = "\ufeff"
REPLACEMENT = "\ufffd"


class RewriteArguments(Arguments, frozen=True):
    path: str


A = TypeVar("A", bound=RewriteArguments)


class OriginalFile(Struct, frozen=True):
    """A file as it is now. Bytes that are not UTF-8 are held as surrogates, and so survive."""

    text: str
    was_read: bool
    first_unseen: int = 1  # The model has in view every line before this one.


class PlannedChange(Struct, frozen=True):
    before: bytes | None  # None: there is no such file yet
    after: bytes
    diff: TextDiff


@dataclass(frozen=True)
class FileChangeTool(Tool[A]):
    workspace: Workspace
    seen: ReadTracker

    @staticmethod
    @abstractmethod
    def new_text(args: A, original: OriginalFile | None) -> str:
        """Return the whole new text of the file."""

    async def action(self, args: A) -> WriteAction:
        path = self.workspace.resolve(args.path)
        seen = self.seen.view_of(path)
        try:
            change = await self.workspace.call(_plan_change, path, seen, self.new_text, args)
        except ToolError:
            guard = PathGuard(self.workspace.project, self.workspace.sandbox.scratch.temp)
            if guard.check_read(path):  # The error could reveal the content before any approval.
                return WriteAction(path, "")
            raise
        return WriteAction(path, change.diff.hunks)

    async def run(self, args: A, permit: Permit) -> Output:
        path = permit.check_path(self.workspace.resolve(args.path))
        seen = self.seen.view_of(path)
        change = await self.workspace.call(_apply_change, path, seen, self.new_text, args)
        if seen or change.before is None:  # To edit a part of a file is not to have read it.
            self.seen.record(path, fingerprint(change.after), ReadRange(_lines_known(change, seen)))
        name = self.workspace.relative(path)
        if change.after == change.before:
            return Output(f"{name} already has this content.", "unchanged")
        counts = f"+{change.diff.added} −{change.diff.removed}"
        verb = "Created" if change.before is None else "Changed"
        return Output(f"{verb} {name}: {counts}.", counts, change.diff.hunks)


def _plan_change(
    path: Path, seen: FileView | None, rewritten: Callable[[A, OriginalFile | None], str], args: A
) -> PlannedChange:
    before = original = None
    if path.exists():
        before, size = file_io.read_head(path)
        if size > file_io.MAX_BYTES:
            raise ToolError(f"{args.path} is over {file_io.MAX_SIZE}. Use bash to change it.")
        file_io.require_text(path, before)
        if seen and seen.fingerprint != fingerprint(before):
            raise ToolError(f"{args.path} has changed since you read it. Read it again first.")
        first_unseen = seen.first_unseen if seen else 1
        original = OriginalFile(before.decode(errors="surrogateescape"), bool(seen), first_unseen)
    text = rewritten(args, original)
    if original and before and not file_io.is_utf8(before):
        _require_ascii_change(args.path, original.text, text)
    if REPLACEMENT in text and not (original and REPLACEMENT in original.text):
        raise ToolError(
            f"The new text holds {REPLACEMENT}, which tools show in place of bytes that are not "
            "UTF-8, so those bytes would be lost. Copy such text with bash. If you mean that very "
            "character, write it as an escape, such as \\ufffd."
        )
    try:
        after = text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise ToolError("The new text holds half of a surrogate pair. Send it whole.") from None
    return PlannedChange(before, after, diff_between(before or b"", after))


def _apply_change(
    path: Path, seen: FileView | None, rewritten: Callable[[A, OriginalFile | None], str], args: A
) -> PlannedChange:
    """Plan again and write, since the file may have changed while the user was being asked."""
    change = _plan_change(path, seen, rewritten, args)
    if change.after != change.before:
        file_io.write(path, change.after)
    return change


def _require_ascii_change(name: str, before: str, after: str) -> None:
    """Refuse to put UTF-8 into a file that has another encoding."""
    added = [each for each in Counter(after) - Counter(before) if not each.isascii()]
    if added:
        raise ToolError(
            f"{name} is not UTF-8, so adding {added[0]!r} would mix two encodings in it. "
            "Keep the new text to ASCII, or use bash to write it in the file's own encoding."
        )


def _lines_known(change: PlannedChange, seen: FileView | None) -> range:
    """Return the lines of the new version that the model knows: all, if it knew all of the old."""
    if seen and change.before and seen.first_unseen <= file_io.line_count(change.before):
        return range(0)
    return range(1, file_io.line_count(change.after) + 1)


def to_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def dominant_line_end(text: str) -> str:
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
