"""Checkpoint the calls and the jobs that can change files, and record what each of them did."""

import asyncio
import os
import re
import sqlite3
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from neo_tui.config.errors import NeoError
from neo_tui.config.paths import Place
from neo_tui.repo.branch import read_head
from neo_tui.repo.checkpoints.checkpoints import Checkpoints
from neo_tui.repo.checkpoints.values import Change, Mark, Restoration, listed
from neo_tui.session.entries import Edited, Receipt, Restored
from neo_tui.session.expiry import expire_checkpoints
from neo_tui.session.pending import Claim, Pending, Register
from neo_tui.tools.workspace import Job, Workspace

if TYPE_CHECKING:
    from neo_tui.session.session import Session

T = TypeVar("T")

SENDING_SECONDS = 0.1
BRIEF_SECONDS = 1  # Another tab's command is unlikely to write during a call as brief as this.
_BY_ANOTHER_TAB = "another tab may have written it"
_BY_A_JOB = "changed by a job, or by you"
_AFTER_THE_CRASH = "changed after neo was killed"
_FULL = (
    "There is no room for checkpoints, so /undo cannot take back what a command writes in place, "
    "and what it deletes frees no space. `neo doctor` says how to make room."
)
_FAULTS = (NeoError, OSError)


@dataclass
class _Interval:
    """A time during which a call or the jobs may write, and the file that says so."""

    pending: Pending
    path: Path
    alert: Callable[[str], None]
    began: float = field(default_factory=time.monotonic)
    explained: list[Change] = field(default_factory=list)  # what neo itself did meanwhile


class Recorder:
    def __init__(
        self, workspace: Workspace, place: Place, repository: int, wanted: bool = True
    ) -> None:
        self.wanted = wanted
        self.checkpoints = Checkpoints(place, str(repository))
        self._workspace, self._place, self._repository = workspace, place, repository
        self._register = Register(self.checkpoints.folder)
        self._launch = uuid.uuid4().hex[:8]
        self._turn = ""  # of the latest call
        self._commands = 0  # that are running
        self._jobs: _Interval | None = None  # between commands, while jobs run
        self._in_order = asyncio.Lock()
        self._watchers: dict[int, asyncio.Task[None]] = {}  # by the id of the job
        self._told: set[str] = set()
        self._priming: asyncio.Task[None] | None = None
        self._closed = asyncio.Event()

    def prime(self, alert: Callable[[str], None], connected: Callable[[], Awaitable[None]]) -> None:
        """Make the slow first snapshot while the model thinks: sooner would delay the request."""
        if self.wanted and not self._priming:
            self._priming = asyncio.create_task(self._prime(alert, connected))

    async def gaps(self) -> list[str] | None:
        """Return the paths that have no checkpoint now, or None if none can be taken at all."""
        with suppress(*_FAULTS):
            return await self._workspace.call(self.checkpoints.prime)
        return None

    @asynccontextmanager
    async def around(
        self, path: Path | None, session: "Session", command: str = "", by_hand: bool = False
    ) -> AsyncIterator[list[str]]:
        """Record what a call does to one file or the whole workspace, even if it is interrupted.

        Afterwards the list holds what the call's row must say.
        """
        warnings: list[str] = []
        receipts = [each.position for each in session.log.read(kinds=[Receipt], last=1)]
        turn = f"{self._launch}-{uuid.uuid4().hex if by_hand else max(receipts, default=0)}"
        async with self._in_order:
            mark = await self._mark(path, session)
            self._turn = turn
            call = (
                self._begin(mark, session.log.id, session.alert) if isinstance(mark, Mark) else mark
            )
            self._commands += path is None
        try:
            yield warnings
        finally:
            self._commands -= path is None
            warnings += await _to_its_end(self._finish(call, session, command))

    async def restore(self, plan: Restoration, entry: Restored, session: "Session") -> None:
        """Carry out an undo or a redo. Esc cannot stop it, and after a crash it is finished."""
        entry = replace(entry, branches=self._branches(()))
        planned = replace(entry, change=Change(plan.files, plan.folders))
        path = self._register.begin(Pending(self._inode(), session.log.id, planned))

        async def apply() -> None:
            try:
                done = await self._workspace.call(self.checkpoints.apply, plan)
                session.record(replace(entry, change=done))
                self._share(done, session.log.id)
            finally:
                self._register.end(path)

        await _to_its_end(apply())

    async def catch_up(self, session: "Session") -> bool:
        """Record what jobs did and what a crash left. Return whether an undo was finished."""
        async with self._in_order:
            await _to_its_end(self._record_jobs(session))
            return await _to_its_end(self._collect(session, is_idle=True))

    async def close(self) -> None:
        self._closed.set()
        await self._workspace.stop_jobs()
        await asyncio.gather(*self._watchers.values())
        await self._workspace.call(self.checkpoints.close)
        self._register.close()
        if self._priming:
            await self._priming

    async def _prime(
        self, alert: Callable[[str], None], connected: Callable[[], Awaitable[None]]
    ) -> None:
        with suppress(*_FAULTS):  # The request will say what is wrong.
            await connected()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closed.wait(), SENDING_SECONDS)
            return
        try:
            gaps = await self._workspace.call(self.checkpoints.prime)
            is_full = not self._closed.is_set() and self.checkpoints.is_full()
        except _FAULTS as error:
            return self._tell(alert, _failure(error))
        if is_full:
            alert(_FULL)
        elif gaps and not self._closed.is_set():
            alert(f"No checkpoint covers {listed(gaps)}. `neo doctor` says more.")
        if not self._closed.is_set():
            with suppress(*_FAULTS, sqlite3.Error):  # It is tried again at the next launch.
                await self._workspace.call(expire_checkpoints, self._repository)

    async def _mark(self, path: Path | None, session: "Session") -> Mark | Exception:
        """On a full disk the call still runs, since it may be the one that makes room."""
        if self._watchers:
            await _to_its_end(self._record_jobs(session))
            await _to_its_end(self._collect(session, is_idle=False))
        try:
            if path is None and self._jobs and self._jobs.pending.mark and not self._commands:
                # What they write from here on counts as the command's.
                self._register.end(self._jobs.path)
                mark, self._jobs = self._jobs.pending.mark, None
                return mark
            if not (self._commands or self._jobs):
                await self._workspace.call(self.checkpoints.free_deleted)
            return await self._workspace.call(self.checkpoints.before, path)
        except _FAULTS as error:
            self._tell(session.alert, _failure(error))
            return error

    def _begin(
        self, mark: Mark, session_id: str, alert: Callable[[str], None], by_job: bool = False
    ) -> _Interval:
        entry = Edited(Change(), self._turn, self._branches(()), by_job)
        pending = Pending(self._inode(), session_id, entry, mark)
        return _Interval(pending, self._register.begin(pending), alert)

    async def _finish(
        self, call: _Interval | Exception, session: "Session", command: str
    ) -> list[str]:
        if isinstance(call, Exception):
            session.record(Edited(_unknown(call), self._turn))
            return ["no checkpoint, so this cannot be undone"]
        is_brief = time.monotonic() - call.began < BRIEF_SECONDS
        words = set(re.findall(r"[\w.-]+", command))

        def is_own(name: bytes) -> bool:
            return is_brief or os.fsdecode(name.rpartition(b"/")[2]) in words

        async with self._in_order:
            entry = await self._workspace.call(self._entry_for, call.pending, is_own)
            if entry.change:
                session.record(entry)
            self._share(entry.change, session.log.id)
            self._register.end(call.path)
            self._watch_jobs(session)
        if not (lost := entry.change.lost):
            return []
        self._tell(session.alert, f"/undo cannot restore {listed(lost)}.")
        return [f"cannot restore {listed(lost)}"]

    def _entry_for(self, pending: Pending, is_own: Callable[[bytes], bool]) -> Edited:
        """Work out what was changed since a mark, and which of it other tabs may have written."""
        assert pending.mark and isinstance(pending.entry, Edited)
        try:
            change = self.checkpoints.after(pending.mark)
            if pending.mark.tree and change.files:
                certain, possible = self._rival_writes(pending, pending.mark.taken)
                doubted = [*certain, *(name for name in possible if not is_own(name))]
                change = change.doubting(_BY_ANOTHER_TAB, doubted)
        except _FAULTS as error:
            change = _unknown(error)
        if pending.entry.by_job:  # Bringing back a deleted file can harm nobody's work.
            change = change.doubting(_BY_A_JOB, [file.name for file in change.files if file.after])
        return replace(
            pending.entry, change=change, branches=self._branches(pending.entry.branches)
        )

    def _rival_writes(self, own: Pending, since: int) -> tuple[list[bytes], list[bytes]]:
        """Return the files that other sessions have written since a moment, and may have."""
        certain: list[bytes] = []
        possible: list[bytes] = []
        for other in self._rivals(own.session):
            if isinstance(other.entry, Restored):
                certain += (file.name for file in other.entry.change.files)
            elif other.mark and not other.mark.tree:
                certain.append(other.mark.name)
            elif other.mark and not other.entry.by_job:
                possible += self.checkpoints.changed_since(other.mark)
        # These are read second, since a call leaves its claim before it ends.
        for claim in self._register.claims_since(since):
            if claim.workspace == own.workspace and claim.session != own.session:
                certain += claim.certain
                possible += claim.possible
        return certain, possible

    def _rivals(self, session_id: str) -> list[Pending]:
        return [
            other
            for _, other, is_live in self._register.all()
            if is_live and other.session != session_id and other.workspace == self._inode()
        ]

    def _share(self, change: Change, session_id: str) -> None:
        """Keep a change from being taken for the work of the jobs, or of another tab's command."""
        if self._jobs:
            self._jobs.explained.append(change)
        if change.files and self._rivals(session_id):
            possible = {name for doubt in change.doubts for name in doubt.names}
            certain = [file.name for file in change.files if file.name not in possible]
            self._register.leave(Claim(self._inode(), session_id, certain, list(possible)))

    def _watch_jobs(self, session: "Session") -> None:
        """After the last running command, have what the jobs write from here on recorded."""
        for id, job in self._workspace.jobs.items():
            if id not in self._watchers:
                self._watchers[id] = asyncio.create_task(self._after(job))
        if self._commands or self._jobs or all(it.done() for it in self._watchers.values()):
            return
        if now := self.checkpoints.latest():
            self._jobs = self._begin(now, session.log.id, session.alert, by_job=True)

    async def _after(self, job: Job) -> None:
        await job.process.ended()
        async with self._in_order:
            await self._record_jobs(None)

    async def _record_jobs(self, session: "Session | None") -> None:
        """Store what has changed since the jobs were last looked at, for `_collect` to save."""
        if (jobs := self._jobs) is None or self._commands:
            return
        are_running = any(not job.process.exit for job in self._workspace.jobs.values())
        entry = await self._workspace.call(self._entry_for, jobs.pending, lambda _: False)
        entry = replace(entry, change=entry.change.without(jobs.explained), turn=self._turn)
        if entry.change:
            self._register.leave(replace(jobs.pending, entry=entry, mark=None))
        if entry.change.lost:
            self._tell(jobs.alert, f"/undo cannot restore {listed(entry.change.lost)}.")
        self._register.end(jobs.path)
        self._jobs = None
        if are_running and (mark := self.checkpoints.latest()):
            session_id = session.log.id if session else jobs.pending.session
            self._jobs = self._begin(mark, session_id, jobs.alert, by_job=True)

    async def _collect(self, session: "Session", is_idle: bool) -> bool:
        """Save the work that was left for this session. Return whether an undo was among it."""
        has_restored = False
        for path, pending, is_live in self._register.all():
            if is_live or (pending.session, pending.workspace) != (session.log.id, self._inode()):
                continue
            may_restore = is_idle and pending.entry.branches == self._branches(())
            if isinstance(pending.entry, Restored) and not may_restore:
                continue
            try:
                entry = await self._workspace.call(self._recover, pending, path.stat().st_mtime_ns)
            finally:
                self._register.end(path)
            if entry.change:
                session.record(entry)
                has_restored |= isinstance(entry, Restored)
        return has_restored

    def _recover(self, pending: Pending, crash: int) -> Edited | Restored:
        if isinstance(pending.entry, Restored):
            done = self.checkpoints.finish(pending.entry.change, crash)
            return replace(pending.entry, change=done)
        if pending.mark is None:
            return pending.entry
        entry = self._entry_for(pending, lambda _: False)
        later = self.checkpoints.written_since(entry.change, crash)
        return replace(entry, change=entry.change.doubting(_AFTER_THE_CRASH, later))

    def _branches(self, earlier: Sequence[str]) -> tuple[str, ...]:
        with suppress(NeoError):
            earlier = [*earlier, read_head(self._place)]
        return tuple(dict.fromkeys(filter(None, earlier)))

    def _inode(self) -> int:
        with suppress(OSError):
            return self._place.root.stat().st_ino
        return 0

    def _tell(self, alert: Callable[[str], None], text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            alert(text)


async def _to_its_end(work: Coroutine[Any, Any, T]) -> T:
    """Await work that must not be cut short. A cancellation takes effect once it is done."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    finally:
        await task


def _failure(error: Exception) -> str:
    return f"/undo cannot take back what the agent does. {error}"


def _unknown(error: Exception) -> Change:
    what = f"whatever a call changed that had no checkpoint ({error})"
    return Change(uncovered=(what,), lost=("anything: the checkpoint failed",))
