-- name: still_in_line
SELECT crashes FROM runs WHERE id = :id AND team = :team AND epoch = :epoch AND runnable = 1 AND holder IS NULL
