CREATE TABLE supervisors (
    name TEXT PRIMARY KEY,
    folder TEXT NOT NULL,  -- where it was last started
    pid INTEGER NOT NULL,
    started_at REAL NOT NULL,
    session_id TEXT,
    heard INTEGER NOT NULL DEFAULT 0,  -- the journal's last message that its conversation holds
    screened INTEGER NOT NULL DEFAULT 0,  -- the last one from outside that was read
    owes_turn INTEGER NOT NULL DEFAULT 0,  -- its last turn did not reach its end
    thinking_since REAL,
    trouble TEXT NOT NULL DEFAULT '',  -- why its last turn failed
    raised_day TEXT,
    raised_usd REAL NOT NULL DEFAULT 0  -- its cap on that day
);
CREATE TABLE supervisor_requests (
    decision_id TEXT PRIMARY KEY REFERENCES decisions ON DELETE CASCADE,
    supervisor TEXT NOT NULL,
    terms TEXT NOT NULL  -- JSON: what a yes allows
);
CREATE TABLE schedules (
    name TEXT PRIMARY KEY,
    timing TEXT NOT NULL,  -- JSON
    job TEXT,  -- JSON. NULL: a briefing
    repository_id INTEGER NOT NULL REFERENCES repositories,
    next_at REAL,  -- NULL: it is over
    paused INTEGER NOT NULL DEFAULT 0,
    last_at REAL,
    last_run TEXT,
    failures INTEGER NOT NULL DEFAULT 0  -- in a row
);
CREATE TABLE scouted (
    repository_id INTEGER PRIMARY KEY REFERENCES repositories,
    at REAL NOT NULL,
    head TEXT NOT NULL
);
CREATE INDEX journal_by_supervisor ON journal (agent, type) WHERE agent GLOB 'supervisor:*';
