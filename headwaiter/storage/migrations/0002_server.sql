-- Secrets are stored only as hashes.
CREATE TABLE api_keys (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    tenant TEXT NOT NULL,
    role TEXT NOT NULL,
    name TEXT,
    created_at DOUBLE PRECISION NOT NULL,
    revoked_at DOUBLE PRECISION
);

CREATE TABLE tokens (
    hash TEXT PRIMARY KEY,
    -- The stored key that made it. Revoking that key ends the token too.
    key_id TEXT REFERENCES api_keys,
    tenant TEXT NOT NULL,
    role TEXT NOT NULL,
    user_id TEXT,
    context BYTEA NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX tokens_by_expiry ON tokens (expires_at);

-- The latest turn of each chat that came through /v1/chat/completions, until it is continued.
CREATE TABLE chats (
    thread TEXT PRIMARY KEY,
    -- The caller, the user and every message so far, hashed.
    transcript TEXT NOT NULL,
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE
);
CREATE INDEX chats_by_transcript ON chats (transcript, run_id);
CREATE INDEX chats_by_run ON chats (run_id);

-- One bit for each of the team's `notify` targets that has been told.
ALTER TABLE inbox ADD COLUMN notified INTEGER NOT NULL DEFAULT 0;
-- When it last opened, grew or closed, so that a watcher reads only what is new.
ALTER TABLE inbox ADD COLUMN changed_at DOUBLE PRECISION NOT NULL DEFAULT 0;
CREATE INDEX inbox_by_change ON inbox (tenant, changed_at);
