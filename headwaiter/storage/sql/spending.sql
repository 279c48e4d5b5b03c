-- name: spend
-- Adding nothing takes the row's lock and reads the total.
INSERT INTO spending (tenant, day, usd) VALUES (:tenant, :day, :usd)
ON CONFLICT (tenant, day) DO UPDATE SET usd = spending.usd + excluded.usd
RETURNING usd

-- name: reserved
SELECT coalesce(sum(usd), 0.0) AS usd FROM reservations WHERE tenant = :tenant AND day = :day

-- name: insert_reservation
INSERT INTO reservations (run_id, id, tenant, day, usd)
SELECT id, :id, tenant, :day, :usd FROM runs WHERE id = :run_id AND epoch = :epoch
ON CONFLICT DO NOTHING

-- name: drop_reservations
DELETE FROM reservations
WHERE run_id = :run_id
  AND id = :id -- if id
RETURNING tenant, day, usd
