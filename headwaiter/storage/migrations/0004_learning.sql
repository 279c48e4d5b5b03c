-- Each answer that a specialist handed in while Limits.max_error was set. The verdict on it, if there is
-- one, is the decision on its inbox item.
CREATE TABLE answers (
    id TEXT PRIMARY KEY,
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    -- Tenant, team and version, hashed.
    series TEXT NOT NULL,
    owner TEXT NOT NULL,
    confidence DOUBLE PRECISION NOT NULL,
    item_id TEXT
);
CREATE INDEX answers_by_series ON answers (series, owner, id);
CREATE INDEX answers_by_run ON answers (run_id);

-- Goals whose owner a planner or a reviewer had to choose, and which then ended well.
CREATE TABLE lessons (
    run_id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    id TEXT NOT NULL,
    team TEXT NOT NULL,
    tenant TEXT NOT NULL,
    by_reviewer INTEGER NOT NULL,
    body BYTEA NOT NULL
);
CREATE INDEX lessons_by_tenant ON lessons (team, tenant, id, by_reviewer);

-- Forks that descend from one lane. None may repeat another's write unapproved.
CREATE TABLE forks (
    run_id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    family TEXT NOT NULL,
    lane TEXT NOT NULL
);
CREATE INDEX forks_by_family ON forks (family);
