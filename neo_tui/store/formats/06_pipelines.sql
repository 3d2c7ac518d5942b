ALTER TABLE runs ADD COLUMN is_pipeline INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN parent_id TEXT;  -- the pipeline that it is a step of
CREATE INDEX runs_by_parent ON runs (parent_id) WHERE parent_id IS NOT NULL;
CREATE TABLE steps (  -- those of pipelines that have begun
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    key TEXT NOT NULL,  -- its place in the pipeline, as in build/2/develop
    handle TEXT,  -- the id of its run or its decision
    value TEXT,  -- JSON, once it has ended
    PRIMARY KEY (run_id, key)
);
DROP TRIGGER charge_run;
CREATE TRIGGER charge_run AFTER INSERT ON journal WHEN new.type = 'cost' BEGIN
    UPDATE runs SET cost_usd = cost_usd + coalesce(json_extract(new.data, '$.usd'), 0),
        unpriced = unpriced + (json_extract(new.data, '$.usd') IS NULL)
    WHERE id IN (new.run_id, (SELECT parent_id FROM runs WHERE id = new.run_id));
END;
