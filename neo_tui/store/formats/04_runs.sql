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
END;
