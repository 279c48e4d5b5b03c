-- name: thread
SELECT state, history, summary, summary_through FROM threads WHERE lane = :lane

-- name: begin_thread
INSERT INTO threads (lane, history) VALUES (:lane, :history) ON CONFLICT DO NOTHING

-- name: turns_of_thread
SELECT id, turn, needs_input FROM runs
WHERE lane = :lane AND id > :after AND id < :before AND turn IS NOT NULL
ORDER BY id DESC LIMIT :limit

-- name: save_thread_state
INSERT INTO threads (lane, state) VALUES (:lane, :state)
ON CONFLICT (lane) DO UPDATE SET state = excluded.state

-- name: save_thread_summary
INSERT INTO threads (lane, summary, summary_through) VALUES (:lane, :summary, :through)
ON CONFLICT (lane) DO UPDATE
SET history = NULL, summary = excluded.summary, summary_through = excluded.summary_through

-- name: memories
SELECT turn FROM runs
WHERE tenant = :tenant AND user_id = :user AND user_id <> '' AND team = :team
  AND memorable = 1 AND lane <> :lane
ORDER BY id DESC LIMIT :limit

-- name: cached_read
SELECT result FROM cached_reads WHERE lane = :lane AND call = :call AND expires_at > :now

-- name: cache_read
INSERT INTO cached_reads (lane, call, expires_at, result) VALUES (:lane, :call, :expires_at, :result)
ON CONFLICT (lane, call) DO UPDATE SET expires_at = excluded.expires_at, result = excluded.result

-- name: clear_cached_reads
DELETE FROM cached_reads WHERE lane = :lane
