-- name: renew_lease
INSERT INTO holders (id, expires_at) VALUES (:holder, (julianday('now') - 2440587.5) * 86400 + :seconds)
ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at

-- name: drop_lapsed_holders
DELETE FROM holders WHERE expires_at < (julianday('now') - 2440587.5) * 86400

-- name: lock_lane
-- SQLite has one writer at a time, so there is nothing to lock.
SELECT :lane WHERE 0

-- name: fence
-- Of the runs in :held, a JSON object of epochs by id, those that were lost or have a signal pending.
SELECT held.key AS id, coalesce(runs.epoch = held.value, 0) AS still_held
FROM json_each(:held) AS held LEFT JOIN runs ON runs.id = held.key
WHERE runs.id IS NULL OR runs.epoch <> held.value OR runs.runnable = 1
