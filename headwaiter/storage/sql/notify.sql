-- name: any_to_notify
SELECT id FROM inbox
WHERE team = :team AND is_open = 1 AND notify_at IS NOT NULL AND notify_at <= :now LIMIT 1

-- name: lease_notifications
-- The outer test of notify_at is for PostgreSQL, where another server may have leased the row meanwhile.
UPDATE inbox SET notify_at = :until, notify_tries = notify_tries + 1
WHERE notify_at <= :now AND id IN (
    SELECT id FROM inbox
    WHERE team = :team AND is_open = 1 AND notify_at IS NOT NULL AND notify_at <= :now
    ORDER BY notify_at LIMIT :limit)
RETURNING id, tenant, body, notify_tries, notified

-- name: note_notified
UPDATE inbox SET notified = :notified, notify_at = :again_at WHERE id = :id

-- name: inbox_changes
SELECT id, changed_at FROM inbox
WHERE tenant = :tenant AND changed_at > :since AND team = :team AND approver = 'reviewer'
UNION ALL SELECT id, erased_at FROM erasures WHERE team = :team AND erased_at > :since AND tenant = :tenant
ORDER BY changed_at
