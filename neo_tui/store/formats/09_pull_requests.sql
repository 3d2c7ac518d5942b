CREATE TABLE drafts (
    run_id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    host TEXT NOT NULL,
    repository TEXT NOT NULL,
    number INTEGER NOT NULL,
    head TEXT NOT NULL,
    merge_base TEXT NOT NULL,
    summary TEXT NOT NULL,
    url TEXT
);
CREATE TABLE draft_comments (
    run_id TEXT NOT NULL REFERENCES drafts ON DELETE CASCADE,
    number INTEGER NOT NULL,
    path TEXT NOT NULL,
    line INTEGER NOT NULL,
    body TEXT NOT NULL,
    side TEXT NOT NULL,
    PRIMARY KEY (run_id, number)
);
