"""Find a run a node, and another whenever that one is lost."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from neo_tui.config.errors import NeoError
from neo_tui.config.wording import counted
from neo_tui.journal import entries as journal
from neo_tui.runs.admission import POLL_SECONDS, take_slot
from neo_tui.runs.brief import Brief, advance, read_progress
from neo_tui.runs.clone.work import own_commits
from neo_tui.runs.cluster import mirror
from neo_tui.runs.cluster.address import size_of
from neo_tui.runs.cluster.connection import connected, hands_for, live_nodes
from neo_tui.runs.cluster.fitness import objection, own_node, own_version
from neo_tui.runs.cluster.link import Link
from neo_tui.runs.cluster.placements import (
    Placement,
    drop_placement,
    placement_of,
    set_placement,
)
from neo_tui.runs.cluster.shipping import ship
from neo_tui.runs.cluster.site import NodeSite
from neo_tui.runs.cluster.workspace import NodeWorkspace
from neo_tui.runs.records import Run, find_run, remark, set_status, update, wanted_of
from neo_tui.runs.site import as_ordered, checkout_of
from neo_tui.store.database import Database, transaction
from neo_tui.tools.workspace import WorkspaceLost

MOST_LOSSES = 3  # in a row, with no commit between them: the run may be what kills its nodes
SAVING_SECONDS = 30


class _Unwanted(Exception):
    """The run was told to stop before it had a clone to save."""


class Stay:
    """One worker's time on the cluster."""

    def __init__(self, db: Database, brief: Brief, work: Callable[[NodeSite], None]) -> None:
        self._db, self._brief, self._id, self._work = db, brief, brief.start.run_id, work
        self._settings = brief.settings.runs.cluster
        self._refused: dict[str, str] = {}  # why, by node
        self._losses: list[str] = []  # the run's tip at each
        self._began = time.monotonic()

    def see_through(self) -> None:
        """Leaves the run in a status that needs no worker, or raises `NeoError`."""
        while True:
            try:
                self._stop_if_wanted()
                self._regain_slot()
                with connected(self._settings, self._stop_if_wanted):
                    while not self._try_a_node():
                        pass
                return
            except _Unwanted:
                with transaction(self._db):
                    return set_status(self._db, self._id, wanted_of(self._db, self._id) or "failed")
            except WorkspaceLost as loss:
                self._note(loss)

    @property
    def _run(self) -> Run:
        return find_run(self._db, self._id)

    def _regain_slot(self) -> None:
        """The node may have been lost while the run waited for an answer, with no slot."""
        if self._losses and self._run.status != "running":
            with transaction(self._db):
                set_status(self._db, self._id, "queued")
            while not (wanted_of(self._db, self._id) or take_slot(self._db, self._id)):
                time.sleep(POLL_SECONDS)

    def _try_a_node(self) -> bool:
        last, step = placement_of(self._db, self._id), self._run.step
        nodes = {node.id: node for node in live_nodes() if node.room_for(self._settings)}
        if self._refused and nodes.keys() <= self._refused.keys():
            raise NeoError(f"No node can take the run. {' '.join(self._refused.values())}")
        with hands_for(self._id, self._settings, last and last.node_id, self._refused) as link:
            link.on_wait = self._stop_if_wanted
            try:
                node_id, name = self._wait_for_room(link, fits=bool(nodes))
                if why := link.look(objection, own_version()):
                    self._refused[node_id] = f"{name}: {why}"
                    journal.note(self._db, self._run.origin, "run.refused", f"{name}: {why}")
                    return False
                update(self._db, self._id, step=f"Sending the repository to {name}")
                site = self._settle(link, last, node_id, name)
            finally:
                update(self._db, self._id, step=step)
            link.on_wait = lambda: None
            self._work(site)
            if site.is_spare:
                drop_placement(self._db, self._id)
                with suppress(WorkspaceLost):
                    link.look(mirror.remove, self._id)
        return True

    def _wait_for_room(self, link: Link, fits: bool) -> tuple[str, str]:
        room = size_of(self._settings.cpus, self._settings.memory_gb)
        step = f"Waiting for {room}" + ("" if fits else ", which no node has yet")
        update(self._db, self._id, step=step)
        began = time.monotonic()
        try:
            id = link.look(own_node)
            return id, next((node.name for node in live_nodes() if node.id == id), id[:8])
        finally:  # Waiting is not work.
            waited = (time.monotonic() - began) / 60
            advance(self._db, self._id, minutes=read_progress(self._db, self._id).minutes + waited)

    def _settle(self, link: Link, last: Placement | None, node_id: str, name: str) -> NodeSite:
        start, settings = self._brief.start, self._brief.settings
        # An agent can see what is half done and go on from there. A command starts over.
        mark = last.mark if last and not self._brief.order.command else ""
        is_kept = link.look(mirror.mark_of, self._id) == mark
        if not is_kept:
            mark = os.urandom(8).hex()
            remark(self._db, self._id, *ship(link, start, settings.runs.copy))
        place, stand_in = link.look(mirror.open_clone, start, checkout_of(self._brief), mark)
        with transaction(self._db):
            set_placement(self._db, self._id, Placement(node_id, name, str(place.root), mark))
            journal.write(self._db, self._run.origin, "run.placed", name)
            self._tell_the_agent(last, is_kept)
        place = as_ordered(place, self._brief)
        workspace = NodeWorkspace(link, place, settings.sandbox, not self._brief.order.yolo)
        site = NodeSite(self._brief, workspace, stand_in, name)
        site.is_spare = self._brief.role.read_only or not (is_kept and self._run.session_id)
        return site

    def _tell_the_agent(self, last: Placement | None, is_kept: bool) -> None:
        if not is_kept:
            advance(self._db, self._id, is_set_up=False)
        if last and not is_kept:  # What it claimed may have been in files that are gone.
            remark(self._db, self._id, f"What was not committed was left behind on {last.node}.")
            advance(self._db, self._id, claim=None)
        if not self._run.session_id or read_progress(self._db, self._id).claim:
            return
        if is_kept:
            words = "Your commands and jobs were ended. Your files are as you left them."
        else:
            commits = own_commits(self._brief.start)
            at = f"{commits[0].hash[:12]} ({commits[0].subject})" if commits else "your start"
            words = Path(__file__).with_name("lost.md" if last else "afresh.md").read_text("utf-8")
            words = " ".join(words.split()).format(at=at)
        journal.write(self._db, self._run.origin, "run.moved", words)

    def _note(self, loss: WorkspaceLost) -> None:
        last = placement_of(self._db, self._id)
        reason = f"{last.node if last else 'A node'} was lost: {loss}"
        journal.note(self._db, self._run.origin, "run.recovery.node", reason)
        self._losses.append(tip := self._brief.start.tip())
        if self._brief.order.command and last:
            raise NeoError(f"{reason}. Its command may have had effects, so it was not run again.")
        if self._losses[-MOST_LOSSES:] == [tip] * MOST_LOSSES:
            raise NeoError(f"It lost its node {counted(MOST_LOSSES, 'time')} in a row: {loss}.")

    def _stop_if_wanted(self) -> None:
        """A clone that a killed worker left is worth a visit, but not a wait for room."""
        if not wanted_of(self._db, self._id):
            return
        may_save = placement_of(self._db, self._id) and not self._losses
        if not may_save or time.monotonic() - self._began > SAVING_SECONDS:
            raise _Unwanted
