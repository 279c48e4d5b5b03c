-- name: take_chat
DELETE FROM chats
WHERE thread = (SELECT thread FROM chats WHERE transcript = :transcript ORDER BY run_id DESC LIMIT 1)
  AND transcript = :transcript
RETURNING thread, run_id

-- name: keep_chat
-- Nothing is kept if the run has been erased meanwhile. A repeated request may have had a newer reply.
INSERT INTO chats (thread, transcript, run_id)
SELECT thread, :transcript, id FROM runs WHERE id = :run_id
ON CONFLICT (thread) DO UPDATE SET transcript = excluded.transcript WHERE chats.run_id = excluded.run_id
