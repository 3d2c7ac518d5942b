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

_RUNS = """
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    status TEXT NOT NULL,
    title TEXT NOT NULL,
    branch TEXT,
    base TEXT NOT NULL,
    repository_id INTEGER NOT NULL REFERENCES repositories,
    cwd TEXT NOT NULL,
    priority TEXT NOT NULL,
    max_total INTEGER NOT NULL,
    max_per_repo INTEGER NOT NULL,
    meta_json TEXT NOT NULL,
    chat_id TEXT,
    created_at REAL NOT NULL,
    wanted TEXT,  -- the status that a person has asked its worker to stop in
    pid INTEGER,
    session_id TEXT,
    step TEXT NOT NULL DEFAULT '',
    cost_usd REAL NOT NULL DEFAULT 0,
    unpriced INTEGER NOT NULL DEFAULT 0,
    worked REAL NOT NULL DEFAULT 0,  -- seconds, up to `running_since`
    running_since REAL,
    ended_at REAL,
    result_json TEXT,
    error TEXT,
    reported INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX runs_by_chat ON runs (chat_id, reported);
CREATE TABLE briefs (  -- apart from `runs`, since they are large and a listing needs none
    run_id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    brief TEXT NOT NULL,  -- JSON
    progress TEXT NOT NULL  -- JSON
);
CREATE TABLE decisions (
    id TEXT PRIMARY KEY,
    type TEXT NOT NULL,
    question TEXT NOT NULL,
    context TEXT NOT NULL,
    options TEXT NOT NULL,  -- JSON
    takes_words INTEGER NOT NULL,
    default_answer TEXT,
    expires_at REAL,
    repository_id INTEGER REFERENCES repositories,
    run_id TEXT,
    created_at REAL NOT NULL,
    given TEXT,
    used INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX decisions_by_run ON decisions (run_id);
CREATE INDEX decisions_unanswered ON decisions (expires_at) WHERE given IS NULL;
ALTER TABLE repositories ADD COLUMN listed INTEGER NOT NULL DEFAULT 1;
ALTER TABLE reservations ADD COLUMN run_id TEXT;
ALTER TABLE journal ADD COLUMN run_id TEXT;
CREATE INDEX journal_by_run ON journal (run_id, type) WHERE run_id IS NOT NULL;
CREATE TRIGGER charge_run AFTER INSERT ON journal WHEN new.type = 'cost' BEGIN
    UPDATE runs SET cost_usd = cost_usd + coalesce(json_extract(new.data, '$.usd'), 0),
        unpriced = unpriced + (json_extract(new.data, '$.usd') IS NULL) WHERE id = new.run_id;
END
"""

_MEMORY = """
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
)
"""

MIGRATIONS = (_SESSIONS, _SEARCH, _JOURNAL, _RUNS, _MEMORY)
