-- name: save_fork
INSERT INTO forks (run_id, family, lane) VALUES (:run_id, :family, :lane)

-- name: lanes_of_family
SELECT lane FROM forks WHERE family = :family ORDER BY run_id

-- name: runs_of_lane
SELECT id FROM runs WHERE lane = :lane AND id < :before ORDER BY id
