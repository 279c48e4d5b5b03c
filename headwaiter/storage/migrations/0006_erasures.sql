-- The ids of erased tokens and inbox items, so that every server can tell its open sockets.
CREATE TABLE erasures (
    -- A token's hash, or an item's id.
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    -- These two are null for a token.
    team TEXT,
    run_id TEXT,
    erased_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX erasures_by_team ON erasures (team, erased_at);
