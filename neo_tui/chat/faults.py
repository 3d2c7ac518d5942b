"""Put any error into words, so that none ends a shell whose other turns are still running."""

import sqlite3

from neo_tui.agent.protocols import ProviderError
from neo_tui.config.errors import NeoError

OUR_FAULT = "A fault in neo"


def message_of(error: BaseException) -> str:
    expected = isinstance(error, NeoError | ProviderError | OSError | sqlite3.Error)
    return str(error) if expected else f"{OUR_FAULT}: {error!r}"
