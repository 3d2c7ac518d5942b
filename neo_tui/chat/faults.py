"""Put any error into words, so that none ends a shell whose other turns are still running."""

import sqlite3

from neo_tui.agent.protocols import ProviderError
from neo_tui.config.errors import NeoError
from neo_tui.store.database import describe

OUR_FAULT = "A fault in neo"


def message_of(error: BaseException) -> str:
    if isinstance(error, sqlite3.Error):
        return describe(error)
    expected = isinstance(error, NeoError | ProviderError | OSError)
    return str(error) if expected else f"{OUR_FAULT}: {error!r}"
