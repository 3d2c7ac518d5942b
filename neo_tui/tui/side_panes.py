"""The sidebar and the viewer: where they stand, and keeping them true to the files."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from textual.widget import Widget

from neo_tui.chat.events import RunLine
from neo_tui.chat.review.findings import Pinned, located, open_findings
from neo_tui.chat.review.subjects import Subject, branch_subject, file_subject, named_from
from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.paths import Place
from neo_tui.repo.changes import browsable_changes
from neo_tui.repo.diff import ChangedFile
from neo_tui.repo.files import list_files
from neo_tui.repo.fork_point import NoBase
from neo_tui.repo.watch import changes_in
from neo_tui.tui.render.palette import Palette
from neo_tui.tui.sidebar import Sidebar, Target
from neo_tui.tui.workbench import SIDEBAR_FROM, Workbench

if TYPE_CHECKING:
    from neo_tui.tui.reviewing import ChatViewer

T = TypeVar("T")
V = TypeVar("V", bound="ChatViewer")
# In columns: room for the sidebar and the viewer, for the chat and the viewer, and for all three.
SIDEBAR_WITH_VIEWER, BOTH_FROM, ALL_FROM = 120, 150, 190


class SidePanes:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self.sidebar = Sidebar(
            bench.palette,
            self._open_target,
            self.leave,
            lambda key: bench.tab.composer.take_over(key),
        )
        self.sidebar.display = False
        bench.row.mount(self.sidebar, before=0)
        self.viewer: ChatViewer | None = None  # the one in front
        self._viewers: dict[type[ChatViewer], ChatViewer] = {}
        self.findings: list[Pinned] = []
        self._sidebar_wanted: bool | None = None  # None: if there is room
        self._watched: Place | None = None
        self._watching: asyncio.Future[None] | None = None
        self._stale = asyncio.Event()
        bench.run_worker(self._keep_fresh())

    @property
    def viewing(self) -> bool:
        return bool(self.viewer and self.viewer.display)

    @property
    def focused(self) -> str:
        """The name of the side pane that has the keys, if one has."""
        if self.viewer and self.viewer.has_focus_within:
            return "viewer"
        return "sidebar" if self.sidebar.has_focus_within else ""

    @property
    def unsent(self) -> list[str]:
        return [each.unsent for each in self._viewers.values() if each.unsent]

    def arrange(self) -> None:
        width = self._bench.app.size.width
        room = width >= (ALL_FROM if self.viewing else SIDEBAR_FROM)
        wanted = (
            room and self._bench.place.git_dir
            if self._sidebar_wanted is None
            else self._sidebar_wanted
        )
        self.sidebar.display = bool(wanted) and (width >= SIDEBAR_WITH_VIEWER or not self.viewing)
        if not self._bench.stage.display:
            self._bench.tab.uncover()
        self._bench.stage.display = not self.viewing or width >= BOTH_FROM
        if self.sidebar.has_focus and not self.sidebar.display:
            self.leave()
        self._watch(self._bench.place if self.sidebar.display or self.viewing else None)

    def toggle_sidebar(self) -> None:
        self._sidebar_wanted = not self.sidebar.display
        self.arrange()
        if self.sidebar.display:
            self.sidebar.focus()

    def focus_next(self) -> None:
        panes: list[Widget | None] = [self._bench.tab.composer, self.sidebar, self.viewer]
        ring = [pane for pane in panes if pane and pane.display]
        now = next((number for number, pane in enumerate(ring) if pane.has_focus_within), 0)
        ring[(now + 1) % len(ring)].focus()

    def leave(self) -> None:
        self._bench.tab.composer.focus()

    def set_palette(self, palette: Palette) -> None:
        for viewer in self._viewers.values():
            viewer.set_palette(palette)

    def follow_chat(self) -> None:
        """The chat in front, or what it has found or started, is another now."""
        if self._watched and self._watched.root != self._bench.place.root:
            self.close_viewer()
        self.sidebar.update(runs=self._bench.chat.status.runs)
        if self._watched:
            self._bench.chat.attempt(self._locate_findings())

    async def open_changes(self, path: str = "", line: int | None = None) -> None:
        """At the first finding, if there is one and no path is given."""
        await self._locate_findings()
        if not path and self.findings:
            path, line = self.findings[0].finding.file, self.findings[0].line
        await self.view(partial(_branch_or_file, self._bench.place, path), path, line)

    async def open_mention(self, path: str, line: int | None) -> None:
        name = await self.off_loop(partial(_existing, self._bench.place, path))
        await self.open_changes(name, line)

    async def view(
        self, load: Callable[[], Subject], path: str = "", line: int | None = None, run_id: str = ""
    ) -> "ChatViewer":
        from neo_tui.tui.reviewing import ChatViewer

        viewer = await self._viewer_of(ChatViewer)
        viewer.run_id = run_id
        self._bring_forward(viewer).focus()
        viewer.set_findings([] if run_id else self.findings)
        await viewer.show(load, path or None, line, mergeable=bool(run_id))
        return viewer

    async def open_draft(self, name: str, focus: bool = True) -> None:
        from neo_tui.tui.draft_viewer import DraftViewer

        viewer = await self._viewer_of(DraftViewer)
        await viewer.load(name)
        self._bring_forward(viewer)
        if focus:
            viewer.focus()

    def offer_draft(self, id: str) -> None:
        """Unasked, so only where it covers nothing, and without the focus."""
        if self._bench.app.size.width >= BOTH_FROM and not self.viewing:
            self._bench.report(self.open_draft(id, focus=False))

    def close_viewer(self) -> None:
        if self.viewer:
            self.viewer.display = False
        self.arrange()
        self.leave()

    def off_loop(self, work: Callable[[], T]) -> Awaitable[T]:
        return self._bench.backstage.run(lambda: asyncio.to_thread(work))

    async def _viewer_of(self, kind: type[V]) -> V:
        """A draft has its own, so that its comments never mix with those for the model."""
        if kind not in self._viewers:
            made = self._viewers[kind] = kind(self._bench)
            made.display = False
            await self._bench.row.mount(made)
        return cast(V, self._viewers[kind])

    def _bring_forward(self, viewer: "ChatViewer") -> "ChatViewer":
        for each in self._viewers.values():
            each.display = each is viewer
        self.viewer = viewer
        self.arrange()
        return viewer

    def _open_target(self, target: Target) -> None:
        match target:
            case ChangedFile(path=path) | str(path):
                self._bench.tab.attempt(self.open_changes(path))
            case Pinned(finding, line=line):
                self._bench.tab.attempt(self.open_changes(finding.file, line))
            case RunLine(id):
                from neo_tui.tui.board import act_on

                self._bench.tab.attempt(act_on(self._bench, id))

    def _watch(self, place: Place | None) -> None:
        """Only while there is a pane to show it."""
        if place == self._watched:
            return
        if self._watching:
            self._watching.cancel()
        self._watched, self._watching = place, None
        loop = asyncio.get_running_loop()

        async def watch(place: Place) -> None:
            async with aclosing(changes_in(place)) as changes:
                async for _ in changes:
                    loop.call_soon_threadsafe(self._stale.set)

        if place:
            self._watching = self._bench.backstage.run(partial(watch, place))

    async def _keep_fresh(self) -> None:
        while await self._stale.wait():
            self._stale.clear()
            began = asyncio.get_running_loop().time()
            try:
                await self._refresh()
            except (NeoError, OSError):  # Its tab, or the folder itself, has gone meanwhile.
                self.sidebar.update(base="", changes=(), problem="not known")
            # A build that writes all the time must not keep git running all the time.
            await asyncio.sleep(2 * (asyncio.get_running_loop().time() - began))

    async def _refresh(self) -> None:
        root = self._bench.place.root
        await self._bench.chat.opened
        if self.sidebar.display:
            self.sidebar.update(**await self.off_loop(partial(_changes, root)))
            self.sidebar.update(files=await self.off_loop(partial(list_files, root)))
        await self._locate_findings()
        if self.viewer and self.viewing and not self.viewer.run_id:
            await self.viewer.reload()

    async def _locate_findings(self) -> None:
        tab = self._bench.chat
        pinned = await tab.call(lambda chat: open_findings(chat.session.log))
        self.findings = await self.off_loop(partial(located, self._bench.place.root, pinned))
        self.sidebar.update(findings=self.findings, runs=tab.status.runs)
        if self.viewer and not self.viewer.run_id:
            self.viewer.set_findings(self.findings)


def _changes(root: Path) -> dict[str, object]:
    try:
        changes = browsable_changes(root)
    except NoBase:
        return {"base": "", "changes": (), "problem": "no base, see /diff"}
    except NeoError:
        return {"base": "", "changes": (), "problem": "not known"}
    if changes.caveat:
        return {"base": "", "changes": changes.files, "problem": "uncommitted only"}
    return {"base": changes.fork.base, "changes": changes.files, "problem": ""}


def _branch_or_file(place: Place, path: str) -> Subject:
    try:
        return branch_subject(place.root)
    except NeoError:
        if not path:
            raise
        return file_subject(place.root, path)


def _existing(place: Place, path: str) -> str:
    """The model names files from the working directory, and findings from the root."""
    for folder in (place.cwd, place.root):
        if (whole := folder / os.path.expanduser(path)).is_file():  # noqa: PTH111
            return named_from(place.root, whole)
    raise UsageError(f"There is no file {path}.")
