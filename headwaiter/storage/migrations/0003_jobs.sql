-- A batch job is a run. These tables hold what would be too large for its events.

CREATE TABLE jobs (
    run_id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    -- The inputs and options, hashed, by which the same command finds its job again.
    fingerprint TEXT NOT NULL,
    budget_usd DOUBLE PRECISION,
    settings BYTEA NOT NULL,
    lessons BYTEA NOT NULL,
    -- All that is known of its table, but for the rows.
    heading BYTEA NOT NULL,
    -- Set once every row is stored.
    facts BYTEA,
    -- Made from the rows. A correction clears it, and counts as a revision.
    summary BYTEA,
    revision INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX jobs_by_fingerprint ON jobs (fingerprint, run_id);

-- The table's rows, in compressed blocks.
CREATE TABLE job_blocks (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    number INTEGER NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (run_id, number)
);

-- What the model has answered so far.
CREATE TABLE job_notes (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    number INTEGER NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (run_id, number)
);

-- Each row's verdict. Texts and labels are looked up by their hashes.
CREATE TABLE job_rows (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    number INTEGER NOT NULL,
    text_key TEXT NOT NULL,
    label_key TEXT NOT NULL,
    -- The label before any correction.
    first_label_key TEXT NOT NULL,
    needs_review INTEGER NOT NULL,
    verdict BYTEA NOT NULL,
    PRIMARY KEY (run_id, number)
);
CREATE INDEX job_rows_by_text ON job_rows (run_id, text_key);
CREATE INDEX job_rows_to_review ON job_rows (run_id, number) WHERE needs_review = 1;

-- People's work, so it outlives the job in which it was done.
CREATE TABLE corrections (
    tenant TEXT NOT NULL,
    -- The names of that job's labels, hashed.
    scheme TEXT NOT NULL,
    text_key TEXT NOT NULL,
    -- Sorts by time, as runs' ids do.
    id TEXT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (tenant, text_key, scheme)
);

-- A customer's words, so they do not.
CREATE TABLE corrected_texts (
    tenant TEXT NOT NULL,
    text_key TEXT NOT NULL,
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    body BYTEA NOT NULL,
    PRIMARY KEY (tenant, text_key)
);
CREATE INDEX corrected_texts_by_run ON corrected_texts (run_id);
