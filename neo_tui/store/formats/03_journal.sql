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
CREATE TABLE raised_caps (day TEXT PRIMARY KEY, usd REAL NOT NULL, unpriced INTEGER NOT NULL);
