ALTER TABLE runs ADD COLUMN node TEXT;  -- the name of its latest node. NULL: it has had none
CREATE TABLE placements (  -- the clones that are on nodes
    run_id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    node_id TEXT NOT NULL,
    folder TEXT NOT NULL,
    mark TEXT NOT NULL
);
