-- name: spend
INSERT INTO spending (tenant, day, usd) VALUES (:tenant, :day, :usd)
ON CONFLICT (tenant, day, writer) DO UPDATE SET usd = spending.usd + excluded.usd

-- name: standing
-- One statement, so that money on its way from one table to the other is counted once.
SELECT (SELECT coalesce(sum(usd), 0.0) FROM spending WHERE tenant = :tenant AND day = :day) AS spent,
       (SELECT coalesce(sum(usd), 0.0) FROM reservations WHERE tenant = :tenant AND day = :day) AS reserved

-- name: insert_reservation
INSERT INTO reservations (run_id, id, tenant, day, usd)
SELECT id, :id, tenant, :day, :usd FROM runs WHERE id = :run_id AND epoch = :epoch
ON CONFLICT DO NOTHING

-- name: drop_reservations
DELETE FROM reservations
WHERE run_id = :run_id
  AND id = :id -- if id
RETURNING tenant, day, usd
