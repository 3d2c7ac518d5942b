CREATE TABLE notes (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    repository_id INTEGER REFERENCES repositories,  -- NULL: the user's, in every repository
    type TEXT NOT NULL,
    expires_at REAL,
    promoted INTEGER NOT NULL,
    author TEXT NOT NULL,
    session_id TEXT,  -- whose model changed it last. NULL: a person did
    created_at REAL NOT NULL,
    updated_at REAL NOT NULL,
    severity TEXT NOT NULL,
    category TEXT NOT NULL,
    tags TEXT NOT NULL,  -- joined by commas
    source TEXT NOT NULL,
    outcome TEXT NOT NULL,
    content TEXT NOT NULL
);
CREATE INDEX notes_by_age ON notes (updated_at);
CREATE INDEX notes_in_playbook ON notes (number) WHERE promoted;
CREATE TABLE note_changes (
    number INTEGER NOT NULL REFERENCES notes ON DELETE CASCADE,
    at REAL NOT NULL,
    author TEXT NOT NULL,
    was TEXT NOT NULL  -- JSON: the fields that changed, as they were before
);
CREATE INDEX note_changes_by_note ON note_changes (number);
CREATE TABLE note_vectors (
    number INTEGER PRIMARY KEY REFERENCES notes ON DELETE CASCADE,
    vector BLOB NOT NULL
);
CREATE VIRTUAL TABLE note_words USING fts5 (
    text, scope, content='', tokenize='porter unicode61 remove_diacritics 2'
);
