-- Migrations are written in the SQL that SQLite and PostgreSQL share. BYTEA columns hold JSON.
-- Ids sort by time. An empty user_id or thread means that there is none.

-- Besides the claim, a run's row is an index of its events, so that no list has to fold a journal.
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    team TEXT NOT NULL,
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    thread TEXT NOT NULL,
    -- The thread's key (tenant, team, user and thread, hashed), or else the run's own id.
    lane TEXT NOT NULL,
    kind TEXT NOT NULL,
    priority INTEGER NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    search TEXT NOT NULL,
    status TEXT NOT NULL,
    -- 1 when it has something to do. While it is held, that means that a signal is pending.
    runnable INTEGER NOT NULL,
    holder TEXT,
    epoch INTEGER NOT NULL,
    crashes INTEGER NOT NULL DEFAULT 0,
    version TEXT NOT NULL,
    finished_at DOUBLE PRECISION,
    tasks INTEGER NOT NULL DEFAULT 0,
    model_calls INTEGER NOT NULL DEFAULT 0,
    cost_usd DOUBLE PRECISION,
    tool_calls INTEGER NOT NULL DEFAULT 0,
    tool_failures INTEGER NOT NULL DEFAULT 0,
    escalations INTEGER NOT NULL DEFAULT 0,
    loops INTEGER NOT NULL DEFAULT 0,
    memorable INTEGER NOT NULL DEFAULT 0,
    needs_input INTEGER NOT NULL DEFAULT 0,
    -- The run as callers see it, as of event number `seen`, and as later turns of its thread see it.
    seen INTEGER NOT NULL,
    turn BYTEA,
    snapshot BYTEA NOT NULL
);
CREATE UNIQUE INDEX runs_one_holder_a_lane ON runs (lane) WHERE holder IS NOT NULL;
CREATE INDEX runs_queue ON runs (team, tenant, priority DESC, id) WHERE runnable = 1 AND holder IS NULL;
CREATE INDEX runs_by_lane ON runs (lane, id);
CREATE INDEX runs_by_tenant ON runs (tenant, id);
CREATE INDEX runs_by_user ON runs (tenant, user_id, id) WHERE user_id <> '';
CREATE INDEX runs_by_thread ON runs (thread, id) WHERE thread <> '';
CREATE INDEX runs_not_done ON runs (status, id) WHERE status <> 'done';

CREATE TABLE events (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (run_id, seq)
);

-- Events from outside, which wait for the run's holder to record them.
CREATE TABLE signals (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    id TEXT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (run_id, id)
);

CREATE TABLE holders (
    id TEXT PRIMARY KEY,
    expires_at DOUBLE PRECISION NOT NULL
);

CREATE TABLE inbox (
    id TEXT PRIMARY KEY,
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    team TEXT NOT NULL,
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    approver TEXT NOT NULL,
    kind TEXT NOT NULL,
    -- Sorts the most urgent first, then the oldest.
    place TEXT NOT NULL,
    opened_at DOUBLE PRECISION NOT NULL,
    is_open INTEGER NOT NULL DEFAULT 1,
    retry_at DOUBLE PRECISION,
    expires_at DOUBLE PRECISION,
    notify_at DOUBLE PRECISION,
    notify_tries INTEGER NOT NULL DEFAULT 0,
    body BYTEA NOT NULL,
    decision BYTEA
);
CREATE INDEX inbox_by_run ON inbox (run_id);
CREATE INDEX inbox_open ON inbox (approver, place) WHERE is_open = 1;
CREATE INDEX inbox_open_by_tenant ON inbox (tenant, approver, place) WHERE is_open = 1;
CREATE INDEX inbox_to_retry ON inbox (team, retry_at) WHERE is_open = 1 AND retry_at IS NOT NULL;
CREATE INDEX inbox_to_expire ON inbox (team, expires_at) WHERE is_open = 1 AND expires_at IS NOT NULL;
CREATE INDEX inbox_to_notify ON inbox (team, notify_at) WHERE is_open = 1 AND notify_at IS NOT NULL;

CREATE TABLE idempotency_keys (
    -- Tenant, team, user and key, hashed.
    id TEXT PRIMARY KEY,
    request TEXT NOT NULL,
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE
);
CREATE INDEX idempotency_keys_by_run ON idempotency_keys (run_id);

CREATE TABLE threads (
    lane TEXT PRIMARY KEY,
    state BYTEA,
    -- Turns from before the thread began, until its summary covers them.
    history BYTEA,
    summary BYTEA,
    summary_through TEXT NOT NULL DEFAULT ''
);

-- Each write that was made, may have been made, or waits for approval.
CREATE TABLE writes (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    call_id TEXT NOT NULL,
    lane TEXT NOT NULL,
    tool TEXT NOT NULL,
    -- Both hashed.
    arguments TEXT NOT NULL,
    resource TEXT,
    body BYTEA NOT NULL,
    PRIMARY KEY (run_id, call_id)
);
CREATE INDEX writes_by_lane ON writes (lane, tool);

-- Whose turn it is to write to a resource. A turn may outlast its run's claim, while a thread that timed
-- out still writes, but not its holder.
CREATE TABLE turns (
    resource TEXT PRIMARY KEY,
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    call_id TEXT NOT NULL,
    holder TEXT NOT NULL
);

CREATE TABLE cached_reads (
    lane TEXT NOT NULL,
    call TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    result BYTEA NOT NULL,
    PRIMARY KEY (lane, call)
);

CREATE TABLE spending (
    tenant TEXT NOT NULL,
    day TEXT NOT NULL,
    usd DOUBLE PRECISION NOT NULL,
    -- On PostgreSQL each connection adds to a row of its own, so that none waits for another.
    writer INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, day, writer)
);

CREATE TABLE reservations (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    id TEXT NOT NULL,
    tenant TEXT NOT NULL,
    day TEXT NOT NULL,
    usd DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (run_id, id)
);
