"""Where the chat is, what it uses, and how far it is trusted."""

from neo_tui.chat.events import Status
from neo_tui.chat.launch import Launch
from neo_tui.config.paths import abbreviate
from neo_tui.tui.keymap import keys_of
from neo_tui.tui.panel import Panel
from neo_tui.tui.render.line import Line, Span, cells, clip, plain
from neo_tui.tui.render.palette import Palette, style

GAP = "  "
CROWDED = 70  # per cent of the window
TELLING = 6  # Fewer letters of a branch's name tell nothing.


class Footer(Panel):
    def __init__(self, palette: Palette, launch: Launch) -> None:
        super().__init__(palette, self._lines)
        self.launch = launch
        key = keys_of(launch.config)["help"].replace("f1", "F1")
        self._help = f"{key} help" if key else "/help"
        self.status = Status(model=launch.config.settings.model)

    async def on_block_view_clicked(self) -> None:
        """The mouse's way to every action."""
        await self.app.run_action("do('palette')")

    def _lines(self, width: int, palette: Palette) -> list[Line]:
        status, cwd = self.status, self.launch.config.place.cwd
        muted, faint = style(palette.muted), style(palette.faint)
        right: list[Span] = [("read-only" + GAP, style(palette.accent))] * status.read_only
        right += [("stale context" + GAP, style(palette.warning))] * bool(status.stale)
        if status.unsaved:
            right.append(("not saved" + GAP, style(palette.bad, bold=True)))
        if self.launch.yolo:
            right.append(("yolo: full access" + GAP, style(palette.bad, bold=True)))
        elif status.sandbox is not None:
            look = faint if status.sandbox else style(palette.warning)
            right.append(((status.sandbox or "no sandbox") + GAP, look))
        right.append((self._help, faint))
        figures: list[Span] = [(status.model + GAP, muted)]
        if status.context is not None:
            look = style(palette.warning) if status.context >= CROWDED else faint
            figures.append((f"context {status.context}%{GAP}", look))
        if status.session_id:
            figures.append((f"{status.spend}{GAP}", faint))
        if active := sum(run.status in ("running", "queued") for run in status.runs):
            figures.append((f"{active} running{GAP}", style(palette.accent)))
        if status.decisions:
            needs = "needs" if status.decisions == 1 else "need"
            figures.append((f"{status.decisions} {needs} you{GAP}", style(palette.warning)))
        # The place gives way first: to its last name, and then to an ellipsis.
        room = width - cells(plain(figures + right)) - len(GAP) - 1
        folder = abbreviate(cwd)
        if len(folder) + len(GAP) + len(status.branch) > room:
            folder = cwd.name
        fits = len(folder + GAP + status.branch[:TELLING]) <= room
        branch = GAP + status.branch if status.branch and fits else ""
        place = clip([(folder, muted), (branch, faint)], room)
        return [clip([*place.spans, (GAP, faint), *figures], width, right)]
