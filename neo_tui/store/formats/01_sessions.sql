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
CREATE INDEX typed_by_repository ON typed (repository_id);
