ALTER TABLE runs ADD COLUMN is_pipeline INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN parent_id TEXT;  -- the pipeline that it is a step of
CREATE INDEX runs_by_parent ON runs (parent_id) WHERE parent_id IS NOT NULL;
CREATE TABLE steps (  -- what each step of a pipeline gave, once it had ended
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    key TEXT NOT NULL,  -- its place in the pipeline, as in build/2/develop
    outcome TEXT NOT NULL,  -- JSON
    PRIMARY KEY (run_id, key)
);
