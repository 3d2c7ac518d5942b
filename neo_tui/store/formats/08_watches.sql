CREATE TABLE webhooks (  -- the address and the secret of each are in a private file
    id TEXT PRIMARY KEY,
    host TEXT NOT NULL,
    events TEXT NOT NULL,  -- JSON
    cursor INTEGER NOT NULL,  -- the journal is dealt with up to this entry
    delivered INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    retry_at REAL NOT NULL DEFAULT 0,
    error TEXT
);
CREATE TABLE watches (
    id TEXT PRIMARY KEY,
    host TEXT NOT NULL,
    name TEXT NOT NULL COLLATE NOCASE,  -- owner/name
    number INTEGER NOT NULL,  -- of a pull request. 0: the releases
    title TEXT NOT NULL,
    url TEXT NOT NULL,
    mode TEXT NOT NULL,
    source TEXT,  -- who handed it over. NULL: the person added it
    note TEXT NOT NULL,
    repository_id INTEGER REFERENCES repositories,  -- the checkout that its runs start from
    rounds INTEGER NOT NULL DEFAULT 0,
    max_rounds INTEGER NOT NULL,
    due_at REAL NOT NULL DEFAULT 0,
    quiet INTEGER NOT NULL DEFAULT 0,  -- looks in a row that found nothing
    failures INTEGER NOT NULL DEFAULT 0,  -- in a row
    error TEXT,
    created_at REAL NOT NULL,
    ended TEXT,  -- merged or closed
    round TEXT,  -- JSON: the one under way
    known TEXT NOT NULL  -- JSON: what it has seen and dealt with
);
CREATE UNIQUE INDEX one_watch_each ON watches (host, name, number) WHERE ended IS NULL;
