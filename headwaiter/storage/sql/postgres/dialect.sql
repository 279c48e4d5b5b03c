-- Transactions run side by side here, so these take the locks that SQLite's one writer makes needless.

-- name: renew_lease
INSERT INTO holders (id, expires_at) VALUES (:holder, date_part('epoch', clock_timestamp()) + :seconds)
ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at

-- name: drop_lapsed_holders
-- Nobody could renew a lease while the database was down, so everyone gets a moment to do so.
DELETE FROM holders WHERE id IN (
    SELECT id FROM holders
    WHERE expires_at < date_part('epoch', now()) AND now() > pg_postmaster_start_time() + interval '3 seconds'
    FOR UPDATE SKIP LOCKED)

-- name: orphans
-- A frozen holder may have its runs locked. They are freed once its transaction has been ended.
SELECT id, epoch, holder FROM runs WHERE holder IS NOT NULL AND holder NOT IN (SELECT id FROM holders)
FOR NO KEY UPDATE SKIP LOCKED

-- name: claim
UPDATE runs
SET holder = :holder, epoch = epoch + 1, runnable = 0,
    status = CASE WHEN finished_at IS NULL THEN 'running' ELSE status END
WHERE id = (SELECT id FROM runs WHERE id = :id FOR NO KEY UPDATE SKIP LOCKED)
  AND team = :team AND runnable = 1 AND holder IS NULL
  AND NOT EXISTS (SELECT 1 FROM runs AS held WHERE held.lane = runs.lane AND held.holder IS NOT NULL)
RETURNING id, tenant, lane, epoch, crashes

-- name: lock_lane
SELECT pg_advisory_xact_lock(hashtextextended(:lane, 0))

-- name: fence
-- The rows stay locked until the commit, so no claim or signal can come between this check and the events.
WITH locked AS MATERIALIZED (
    SELECT id, epoch, runnable FROM runs WHERE id = ANY (ARRAY(SELECT json_object_keys(:held)))
    ORDER BY id FOR NO KEY UPDATE)
SELECT held.key AS id, coalesce(locked.epoch = held.value::bigint, false) AS still_held
FROM json_each_text(:held) AS held LEFT JOIN locked ON locked.id = held.key
WHERE locked.id IS NULL OR locked.epoch <> held.value::bigint OR locked.runnable = 1

-- name: take_turn
-- Without the lock, a turn could be taken just after a lost run's turns were dropped, and never end.
INSERT INTO turns (resource, run_id, call_id, holder)
SELECT :resource, id, :call_id, holder FROM runs WHERE id = :run_id AND epoch = :epoch AND holder IS NOT NULL
FOR NO KEY UPDATE
ON CONFLICT (resource)
DO UPDATE SET run_id = excluded.run_id, call_id = excluded.call_id, holder = excluded.holder
WHERE (turns.run_id = excluded.run_id AND turns.call_id = excluded.call_id)
   OR turns.holder NOT IN (SELECT id FROM holders)
RETURNING resource

-- name: spend
INSERT INTO spending (tenant, day, usd, writer) VALUES (:tenant, :day, :usd, pg_backend_pid())
ON CONFLICT (tenant, day, writer) DO UPDATE SET usd = spending.usd + excluded.usd

-- name: insert_reservation
INSERT INTO reservations (run_id, id, tenant, day, usd)
SELECT id, :id, tenant, :day, :usd FROM runs WHERE id = :run_id AND epoch = :epoch FOR NO KEY UPDATE
ON CONFLICT DO NOTHING

-- name: mark_commit
-- With a number, this marks a transaction. With 0, it waits for the marked one to end and reads its mark.
INSERT INTO commits (writer, number, at) VALUES (:writer, :number, now())
ON CONFLICT (writer) DO UPDATE SET number = greatest(commits.number, excluded.number), at = now()
RETURNING number

-- name: drop_old_commits
DELETE FROM commits WHERE at < now() - interval '30 days'

-- name: end_frozen_transactions
-- idle_in_transaction_session_timeout would miss a client that froze while it prepared a statement.
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND usename = current_user AND application_name = 'headwaiter'
  AND xact_start IS NOT NULL AND wait_event_type = 'Client'
  AND state_change < now() - make_interval(secs => :seconds)
