-- name: other_holders
SELECT id FROM holders WHERE id <> :holder

-- name: drop_holder
DELETE FROM holders WHERE id = :holder

-- name: orphans
SELECT id, epoch, holder FROM runs WHERE holder IS NOT NULL AND holder NOT IN (SELECT id FROM holders)

-- name: drop_turns
-- Not those of another process, where a thread that timed out under an earlier claim may still write.
DELETE FROM turns WHERE run_id = :run_id AND holder = :holder

-- name: tenants_in_line
-- One index look-up a tenant, however long its queue.
WITH RECURSIVE line (tenant) AS (
    SELECT min(tenant) FROM runs WHERE team = :team AND runnable = 1 AND holder IS NULL
    UNION ALL
    SELECT (SELECT min(tenant) FROM runs
            WHERE team = :team AND runnable = 1 AND holder IS NULL AND tenant > line.tenant)
    FROM line WHERE line.tenant IS NOT NULL)
SELECT tenant FROM line WHERE tenant IS NOT NULL

-- name: next_in_line
-- A thread's runs go one at a time, oldest first.
SELECT id, tenant, epoch, crashes FROM runs
WHERE team = :team AND runnable = 1 AND holder IS NULL AND crashes <= :crashes
  AND tenant = :tenant -- if tenant
  AND lane = :lane -- if lane
  AND (thread = '' OR (
      NOT EXISTS (SELECT 1 FROM runs AS held WHERE held.lane = runs.lane AND held.holder IS NOT NULL)
      AND NOT EXISTS (SELECT 1 FROM runs AS older
                      WHERE older.lane = runs.lane AND older.id < runs.id AND older.runnable = 1)))
ORDER BY priority DESC, id LIMIT :limit

-- name: claim
UPDATE runs
SET holder = :holder, epoch = epoch + 1, runnable = 0,
    status = CASE WHEN finished_at IS NULL THEN 'running' ELSE status END
WHERE id = :id AND team = :team AND runnable = 1 AND holder IS NULL
  AND NOT EXISTS (SELECT 1 FROM runs AS held WHERE held.lane = runs.lane AND held.holder IS NOT NULL)
RETURNING id, tenant, lane, epoch, crashes

-- name: let_go
-- Raising the epoch shuts out a holder that was taken for dead, and was only frozen.
UPDATE runs
SET holder = NULL, runnable = 1, status = CASE WHEN finished_at IS NULL THEN 'queued' ELSE status END
    , epoch = epoch + 1, crashes = crashes + 1 -- if crashed
WHERE id = :id AND epoch = :epoch AND holder IS NOT NULL
RETURNING id

-- name: signalled
SELECT id FROM runs WHERE holder = :holder AND holder IS NOT NULL AND runnable = 1

-- name: insert_signal
INSERT INTO signals (run_id, id, body) VALUES (:run_id, :id, :body)

-- name: wake_run
UPDATE runs
SET runnable = 1, status = CASE WHEN status = 'waiting' THEN 'queued' ELSE status END
    , memorable = 0 -- if forget
WHERE id = :id
  AND finished_at IS NULL -- if live
RETURNING id

-- name: signals
SELECT id, body FROM signals WHERE run_id = :run_id ORDER BY id

-- name: signals_with_end
SELECT body, finished_at FROM signals JOIN runs ON runs.id = run_id WHERE run_id = :run_id

-- name: drop_signal
DELETE FROM signals WHERE run_id = :run_id AND id = :id

-- name: note_signals
UPDATE runs SET runnable = (SELECT count(*) FROM (SELECT 1 FROM signals WHERE run_id = :id LIMIT 1) AS one)
WHERE id = :id AND holder IS NOT NULL
