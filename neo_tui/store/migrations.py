"""The format of the database, as numbered steps. Add a step; never edit a released one."""

_SESSIONS = """
CREATE TABLE repositories (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL,
    identity TEXT NOT NULL UNIQUE  -- of the folder itself, so that it is known after a rename
);
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    parent_id TEXT REFERENCES sessions ON DELETE CASCADE,
    repository_id INTEGER NOT NULL REFERENCES repositories,
    cwd TEXT NOT NULL,
    title TEXT NOT NULL,
    model TEXT NOT NULL,
    cost_usd REAL NOT NULL,
    unpriced INTEGER NOT NULL,
    created_at REAL NOT NULL,
    updated_at REAL NOT NULL
);
CREATE INDEX sessions_by_repository ON sessions (repository_id, updated_at);
CREATE INDEX sessions_by_age ON sessions (updated_at);
CREATE INDEX sessions_by_parent ON sessions (parent_id);
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    kind TEXT NOT NULL,
    body TEXT NOT NULL,  -- JSON
    created_at REAL NOT NULL,
    UNIQUE (session_id, position)
);
CREATE INDEX entries_by_kind ON entries (session_id, kind, position);
CREATE TABLE typed (
    id INTEGER PRIMARY KEY,
    repository_id INTEGER NOT NULL REFERENCES repositories,
    session_id TEXT NOT NULL,  -- may never have been saved, as after a lone /help
    text TEXT NOT NULL
);
CREATE INDEX typed_by_repository ON typed (repository_id)
"""

_SEARCH = """
CREATE VIRTUAL TABLE words USING fts5 (
    text, repository, content='', tokenize='unicode61 remove_diacritics 2'
)
"""

_JOURNAL = """
CREATE TABLE journal (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at REAL NOT NULL,
    type TEXT NOT NULL,
    text TEXT NOT NULL,
    data TEXT NOT NULL,  -- JSON
    repository_id INTEGER REFERENCES repositories,
    session_id TEXT,
    agent TEXT
);
CREATE TABLE spending (  -- the journal's costs, added up
    day TEXT NOT NULL,
    repository_id INTEGER NOT NULL REFERENCES repositories,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    usd REAL NOT NULL,
    requests INTEGER NOT NULL,
    unpriced INTEGER NOT NULL,
    PRIMARY KEY (day, repository_id, agent, model)
) WITHOUT ROWID;
CREATE TABLE reservations (
    id INTEGER PRIMARY KEY,
    holder TEXT NOT NULL,  -- names the lock that its process holds while it lives
    model TEXT NOT NULL,
    usd REAL,
    repository_id INTEGER NOT NULL,
    session_id TEXT,
    agent TEXT NOT NULL
);
CREATE TABLE raised_caps (day TEXT PRIMARY KEY, usd REAL NOT NULL, unpriced INTEGER NOT NULL)
"""

MIGRATIONS = (_SESSIONS, _SEARCH, _JOURNAL)
