"""Enforce the daily caps across processes, by reserving each request's maximum cost first."""

import os
from contextlib import closing, suppress

from msgspec import Struct

from neo_tui.config.format import format_usd
from neo_tui.config.layers import user_settings
from neo_tui.config.settings import BudgetSettings
from neo_tui.journal import entries, spending
from neo_tui.journal.entries import Origin
from neo_tui.store.database import Database, transaction
from neo_tui.store.locks import FileLock, LockHeld

SUPERVISOR_RESERVE = 0.1  # of a supervisor's cap, so that it can still read what its runs have done


class SupervisorCap(Struct, frozen=True):
    """The cap that a supervisor shares with its runs and their steps."""

    agent: str
    cap_usd: float
    spent_usd: float
    reserved_usd: float
    kept_usd: float  # what this request must leave of it


class LedgerBalance(Struct, frozen=True):
    """Today's caps, and how much of them is used."""

    cap_usd: float
    cap_unpriced: int
    spent: spending.CostTotal
    reserved_usd: float
    reserved_unpriced: int
    supervisor: SupervisorCap | None = None


class Ledger:
    def __init__(self, db: Database, settings: BudgetSettings) -> None:
        self.db, self._settings = db, settings
        self._holder = os.urandom(8).hex()
        self._liveness_lock: FileLock | None = None

    def caps(self) -> tuple[float, int]:
        """Return today's caps, in dollars and in unpriced requests."""
        raised = "SELECT usd, unpriced FROM raised_caps WHERE day = ?"
        usd, unpriced = self.db.execute(raised, (spending.today(),)).fetchone() or (0, 0)
        settings = self._settings
        return max(settings.daily_usd, usd), max(settings.daily_unpriced_requests, unpriced)

    def balance(self, origin: Origin | None = None) -> LedgerBalance:
        """Return today's balance. Hold one transaction around this and any reservation."""
        self._charge_orphaned_reservations()
        cap_usd, cap_unpriced = self.caps()
        spent = spending.total_cost(self.db, spending.today())
        reserved = "SELECT total(usd), count(*) - count(usd) FROM reservations"
        usd, unpriced = self.db.execute(reserved).fetchone()
        supervisor = self._supervisor_cap(origin) if origin else None
        return LedgerBalance(cap_usd, cap_unpriced, spent, usd, unpriced, supervisor)

    def reserve(self, origin: Origin, model: str, usd: float | None) -> int:
        self._liveness_lock = self._liveness_lock or FileLock(f"spender-{self._holder}", "")
        added = self.db.execute(
            "INSERT INTO reservations (holder, model, usd, repository_id, session_id, agent,"
            " run_id) VALUES (?, ?, ?, ?, ?, ?, ?)",
            (self._holder, model, usd, *origin),
        )
        return added.lastrowid or 0

    def release(self, reservation: int) -> None:
        self.db.execute("DELETE FROM reservations WHERE id = ?", (reservation,))

    def alert(self, origin: Origin, added: float) -> str | None:
        """Journal and return a warning if the added cost took today past the alert threshold."""
        cap, spent = self.caps()[0], spending.total_cost(self.db, spending.today()).usd
        if not spent - added < cap * self._settings.alert_percent / 100 <= spent:
            return None
        text = f"{format_usd(spent)} of today's budget of {format_usd(cap)} is spent."
        entries.write(self.db, origin, "budget.alert", text)
        return text

    def raise_caps(self, origin: Origin, usd: float, unpriced: int) -> None:
        """Raise the caps for today, for every process."""
        with transaction(self.db):
            self.db.execute(
                "INSERT INTO raised_caps VALUES (?, ?, ?) ON CONFLICT DO UPDATE"
                " SET usd = max(usd, excluded.usd), unpriced = max(unpriced, excluded.unpriced)",
                (spending.today(), usd, unpriced),
            )
            cap = format_usd(usd) if usd else f"{unpriced:,} unpriced requests"
            entries.write(self.db, origin, "budget.raised", f"Raised to {cap}")

    def raise_supervisor_cap(self, origin: Origin, agent: str, usd: float) -> None:
        """Raise today's cap for a supervisor and all its runs."""
        with transaction(self.db):
            cap = max(usd, supervisor_cap(self.db, agent))
            self.db.execute(
                "UPDATE supervisors SET raised_day = ?, raised_usd = ? WHERE name = ?",
                (spending.today(), cap, _supervisor_name(agent)),
            )
            entries.write(self.db, origin, "budget.raised", f"Raised {agent} to {format_usd(usd)}")

    def close(self) -> None:
        if self._liveness_lock:
            self._liveness_lock.close()

    def _supervisor_cap(self, origin: Origin) -> SupervisorCap | None:
        payer = spending.paying_supervisor(self.db, origin.agent, origin.run_id)
        if payer is None or payer.may_pass_cap:
            return None
        reserved = 0.0
        for usd, agent, run_id in self.db.execute("SELECT usd, agent, run_id FROM reservations"):
            other = spending.paying_supervisor(self.db, agent, run_id)
            if other and other.agent == payer.agent:
                reserved += usd or 0
        cap = supervisor_cap(self.db, payer.agent)
        spent = spending.supervisor_spent_usd(self.db, payer.agent)
        kept = cap * SUPERVISOR_RESERVE if origin.run_id else 0
        return SupervisorCap(payer.agent, cap, spent, reserved, kept)

    def _charge_orphaned_reservations(self) -> None:
        """Charge dead processes' reservations in full, since their real cost is unknown."""
        others = self.db.execute("SELECT * FROM reservations WHERE holder != ?", (self._holder,))
        for row in others.fetchall():
            with suppress(LockHeld), closing(FileLock(f"spender-{row['holder']}", "")):
                origin = Origin._make(row[name] for name in Origin._fields)
                spending.charge(self.db, origin, row["model"], row["usd"], estimated=True)
                self.release(row["id"])


def supervisor_cap(db: Database, agent: str) -> float:
    """Return today's cap. The setting is read afresh, since it changes with no restart."""
    query = "SELECT raised_usd FROM supervisors WHERE name = ? AND raised_day = ?"
    (raised,) = db.execute(query, (_supervisor_name(agent), spending.today())).fetchone() or (0,)
    return max(user_settings().supervisor.daily_usd, float(raised))


def _supervisor_name(agent: str) -> str:
    return agent.removeprefix(spending.SUPERVISOR_PREFIX)
