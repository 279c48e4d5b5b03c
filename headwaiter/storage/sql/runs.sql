-- name: insert_run
INSERT INTO runs (id, team, tenant, user_id, thread, lane, kind, priority, started_at, search, status,
                  runnable, holder, epoch, version, seen, snapshot)
VALUES (:id, :team, :tenant, :user_id, :thread, :lane, :kind, :priority, :started_at, :search, :status,
        :runnable, :holder, :epoch, :version, :seen, :snapshot)

-- name: index_run
UPDATE runs
SET status = :status, version = :version, finished_at = :finished_at, tasks = :tasks,
    model_calls = :model_calls, cost_usd = :cost_usd, tool_calls = :tool_calls,
    tool_failures = :tool_failures, escalations = :escalations, loops = :loops, memorable = :memorable,
    needs_input = :needs_input, seen = :seen, turn = :turn, snapshot = :snapshot
    , holder = NULL, crashes = 0 -- if release
WHERE id = :id

-- name: run
SELECT id, team, tenant, user_id, lane, status, runnable, holder, snapshot,
       EXISTS (SELECT 1 FROM events WHERE run_id = runs.id AND seq > runs.seen) AS stale,
       EXISTS (SELECT 1 FROM signals WHERE run_id = runs.id) AS signalled
FROM runs
WHERE id = :id
  AND team = :team -- if team
  AND tenant = :tenant -- if tenant
  AND user_id = :user -- if user

-- name: runs
SELECT id, status, snapshot FROM runs
WHERE id < :before
  AND team = :team -- if team
  AND tenant = :tenant -- if tenant
  AND user_id = :user AND user_id <> '' -- if user
  AND NOT EXISTS (SELECT 1 FROM forks WHERE run_id = runs.id) -- if user
  AND thread = :thread AND thread <> '' -- if thread
  AND status = :status -- if status
  AND status <> 'done' -- if not_done
  AND kind = :kind -- if kind
  AND (id = :text OR search LIKE :pattern ESCAPE '!') -- if text
ORDER BY id DESC LIMIT :limit

-- name: insert_events
INSERT INTO events (run_id, seq, body) VALUES (:run_id, :seq, :body) ON CONFLICT DO NOTHING

-- name: events
SELECT seq, body FROM events WHERE run_id = :run_id AND seq > :after ORDER BY seq LIMIT :limit

-- name: idempotency_key
SELECT request, run_id FROM idempotency_keys WHERE id = :id

-- name: insert_idempotency_key
INSERT INTO idempotency_keys (id, request, run_id) VALUES (:id, :request, :run_id)

-- name: queue_length
SELECT count(*) AS length FROM runs
WHERE team = :team AND tenant = :tenant AND runnable = 1 AND holder IS NULL

-- name: prune_runs
-- The outer tests are for PostgreSQL, where feedback may have woken the run meanwhile.
DELETE FROM runs WHERE holder IS NULL AND runnable = 0 AND id IN (
    SELECT id FROM runs
    WHERE id < :before_id AND finished_at < :before AND holder IS NULL AND runnable = 0
      AND team = :team -- if team
      AND tenant = :tenant -- if tenant
      -- A job's doubtful rows need never be reviewed, and must not keep its table for ever.
      AND (kind = 'job' OR NOT EXISTS (SELECT 1 FROM inbox WHERE run_id = runs.id AND is_open = 1))
    LIMIT :limit)
RETURNING lane

-- name: erase_runs
DELETE FROM runs
WHERE user_id = :user AND user_id <> ''
  AND tenant = :tenant
  AND team = :team -- if team
RETURNING lane

-- name: drop_thread
DELETE FROM threads WHERE lane = :lane AND NOT EXISTS (SELECT 1 FROM runs WHERE lane = :lane)
