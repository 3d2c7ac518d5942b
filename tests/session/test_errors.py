import errno
import sqlite3

import pytest

from neo_tui.agent.protocols import ContextOverflow
from neo_tui.config.errors import UsageError
from neo_tui.session.errors import format_error


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (UsageError("Give a name."), "Give a name."),
        (ContextOverflow("Too long."), "Too long."),
        (sqlite3.OperationalError("locked"), "Cannot use the database: locked."),
        (OSError(errno.EACCES, "Permission denied", "a"), "Cannot use a: Permission denied."),
        (OSError(errno.ENOSPC, "No space left"), "No space left."),
        (OSError("It broke."), "It broke."),
        (MemoryError(), "There is not enough memory for that."),
        (TimeoutError(), "A fault in neo: TimeoutError()"),
        (KeyError("oops"), "A fault in neo: KeyError('oops')"),
    ],
)
def test_each_kind_of_error_has_its_words(error, words):
    assert format_error(error) == words


def test_a_damaged_database_is_told_with_its_remedy():
    assert "Run `neo repair`" in format_error(sqlite3.DatabaseError("unsupported file format"))


@pytest.mark.parametrize("name", [b"caf\xe9", "caf\udce9"])
def test_the_words_can_be_stored_whatever_the_name_of_the_file(name):
    words = format_error(OSError(errno.EACCES, "Permission denied", name))
    assert words.encode().startswith(b"Cannot use caf")
