"""Start a run's worker: a detached process, with the environment of whoever starts it."""

from neo_tui.config.errors import NeoError, UsageError
from neo_tui.config.settings import Settings
from neo_tui.runs.detach import detach
from neo_tui.runs.records import lock_name
from neo_tui.store.database import Database
from neo_tui.store.locks import Lock

PATIENCE = 10  # seconds, for a worker that has stopped to leave


def claim_run(id: str) -> Lock:
    return Lock(lock_name(id), f"Run {id} is in use by another process.", PATIENCE)


def require_model(settings: Settings, name: str | None) -> None:
    from neo_tui.providers.connections import Connections

    if problem := Connections(settings).missing_key(name or settings.model):
        raise UsageError(problem)


def spawn_worker(db: Database, id: str, lock: Lock) -> None:
    """The run's lock passes to the worker, so that the run never seems dead while it starts."""
    try:
        pid = detach("neo_tui.runs.worker", [id], lock)
    except OSError as error:
        raise NeoError(f"Run {id} did not start: {error}. Try `neo runs resume {id}`.") from None
    db.execute("UPDATE runs SET pid = ? WHERE id = ? AND status = 'queued'", (pid, id))
