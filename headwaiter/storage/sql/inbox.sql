-- name: open_item
INSERT INTO inbox (id, run_id, team, tenant, user_id, approver, kind, place, opened_at, retry_at,
                   expires_at, notify_at, changed_at, body)
VALUES (:id, :run_id, :team, :tenant, :user_id, :approver, :kind, :place, :opened_at, :retry_at,
        :expires_at, :notify_at, :now, :body)
ON CONFLICT (id) DO UPDATE SET body = excluded.body, changed_at = excluded.changed_at

-- name: close_item
UPDATE inbox SET is_open = 0, decision = :decision, changed_at = :now
WHERE id = :id AND is_open = 1 RETURNING id

-- name: item
SELECT run_id, is_open, body, decision FROM inbox
WHERE id = :id
  AND approver = :approver -- if approver
  AND team = :team -- if team
  AND tenant = :tenant -- if tenant
  AND user_id = :user -- if user

-- name: items
SELECT place, body, EXISTS (
    SELECT 1 FROM runs WHERE lane = (SELECT lane FROM runs WHERE id = inbox.run_id) AND id > inbox.run_id
) AS has_later_goals
FROM inbox
WHERE is_open = 1 AND approver = :approver AND place > :after
  AND team = :team -- if team
  AND tenant = :tenant -- if tenant
  AND user_id = :user -- if user
  AND kind = :kind -- if kind
ORDER BY place LIMIT :limit

-- name: later_goals
SELECT snapshot FROM runs WHERE lane = (SELECT lane FROM runs WHERE id = :run_id) AND id > :run_id
ORDER BY id DESC LIMIT :limit

-- name: count_items
SELECT count(*) AS open FROM inbox
WHERE is_open = 1 AND approver = 'reviewer'
  AND team = :team -- if team
  AND tenant = :tenant -- if tenant
  AND user_id = :user -- if user

-- name: open_items_of_run
SELECT id, approver, body FROM inbox WHERE run_id = :run_id AND is_open = 1 ORDER BY id

-- name: confirmation
-- The CROSS JOIN makes SQLite start from the thread's runs.
SELECT inbox.id, inbox.run_id FROM runs CROSS JOIN inbox
WHERE runs.lane = :lane AND runs.finished_at IS NULL
  AND inbox.run_id = runs.id AND inbox.is_open = 1 AND inbox.approver = 'user'
  AND (SELECT needs_input FROM runs AS latest WHERE latest.lane = :lane ORDER BY latest.id DESC LIMIT 1) = 0
  AND NOT EXISTS (SELECT 1 FROM runs AS other WHERE other.lane = :lane AND other.finished_at > inbox.opened_at)
ORDER BY inbox.id DESC LIMIT 1

-- name: items_to_retry
SELECT id, run_id FROM inbox
WHERE team = :team AND is_open = 1 AND retry_at IS NOT NULL AND retry_at <= :now AND opened_at <= :opened_by
LIMIT :limit

-- name: items_to_expire
SELECT id, run_id FROM inbox
WHERE team = :team AND is_open = 1 AND expires_at IS NOT NULL AND expires_at <= :now LIMIT :limit

-- name: expire_item
UPDATE inbox SET expires_at = NULL, retry_at = NULL
WHERE id = :id AND is_open = 1 AND expires_at IS NOT NULL RETURNING id
