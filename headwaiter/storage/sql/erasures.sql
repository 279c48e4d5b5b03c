-- name: drop_old_erasures
DELETE FROM erasures WHERE erased_at < :before

-- name: note_erased_tokens
INSERT INTO erasures (id, tenant, erased_at)
SELECT hash, tenant, :now FROM tokens WHERE tenant = :tenant AND user_id = :user
ON CONFLICT (id) DO NOTHING

-- name: note_erased_items
INSERT INTO erasures (id, tenant, team, run_id, erased_at)
SELECT inbox.id, runs.tenant, runs.team, runs.id, :now FROM runs CROSS JOIN inbox
WHERE runs.tenant = :tenant AND runs.user_id = :user
  AND runs.team = :team -- if team
  AND inbox.run_id = runs.id AND inbox.approver = 'reviewer'
ON CONFLICT (id) DO NOTHING

-- name: erased_item
SELECT run_id, 0 AS is_open, NULL AS decision FROM erasures WHERE id = :id
