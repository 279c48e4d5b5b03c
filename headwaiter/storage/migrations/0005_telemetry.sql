-- How far the spans of a run that paused have been exported.
CREATE TABLE traced (
    run_id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    seq INTEGER NOT NULL
);

-- When people were last told that a health figure is past its threshold.
CREATE TABLE alarms (
    team TEXT NOT NULL,
    version TEXT NOT NULL,
    figure TEXT NOT NULL,
    raised_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (team, version, figure)
);
