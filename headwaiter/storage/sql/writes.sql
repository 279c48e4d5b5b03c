-- name: save_write
INSERT INTO writes (run_id, call_id, lane, tool, arguments, resource, body)
VALUES (:run_id, :call_id, :lane, :tool, :arguments, :resource, :body)
ON CONFLICT (run_id, call_id)
DO UPDATE SET arguments = excluded.arguments, resource = excluded.resource, body = excluded.body

-- name: drop_write
DELETE FROM writes WHERE run_id = :run_id AND call_id = :call_id

-- name: alike_writes
-- A lane's forks act on the same world, whenever they were made.
SELECT body FROM writes
WHERE lane IN (SELECT CAST(:lane AS TEXT) UNION ALL SELECT lane FROM forks WHERE family = :lane)
  AND run_id <> :run_id AND (arguments = :arguments OR resource = :resource)
ORDER BY run_id DESC

-- name: take_turn
INSERT INTO turns (resource, run_id, call_id, holder)
SELECT :resource, id, :call_id, holder FROM runs WHERE id = :run_id AND epoch = :epoch AND holder IS NOT NULL
ON CONFLICT (resource)
DO UPDATE SET run_id = excluded.run_id, call_id = excluded.call_id, holder = excluded.holder
WHERE (turns.run_id = excluded.run_id AND turns.call_id = excluded.call_id)
   OR turns.holder NOT IN (SELECT id FROM holders)
RETURNING resource

-- name: end_turn
DELETE FROM turns WHERE resource = :resource AND run_id = :run_id AND call_id = :call_id
