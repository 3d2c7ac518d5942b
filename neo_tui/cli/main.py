"""The entry point: the one place where an error becomes a message and an exit status."""

import gc
import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    # Imports make many objects and no garbage. `Runtime.warm_up` turns this back on.
    gc.disable()
    gc.set_threshold(10_000)  # One screen frame allocates more than the default 700.
    status = _run()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)  # All is saved and closed. Interpreter shutdown would only be slow.


def _run() -> int:
    import sqlite3

    import click

    from neo_tui.cli.root import format_click_error, neo
    from neo_tui.config.errors import NeoError

    try:
        return neo.main(prog_name="neo", standalone_mode=False) or 0
    except click.ClickException as error:
        return _fail(format_click_error(error), error.exit_code)
    except (NeoError, sqlite3.DatabaseError, OSError, MemoryError) as error:
        from neo_tui.session.errors import format_error

        return _fail(format_error(error), error.exit_status if isinstance(error, NeoError) else 1)
    except (click.Abort, KeyboardInterrupt):
        return 130


def _fail(message: str, status: int) -> int:
    from neo_tui.cli.output import print_error

    print_error(message)
    return status
