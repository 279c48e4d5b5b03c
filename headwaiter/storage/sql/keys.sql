-- name: insert_api_key
INSERT INTO api_keys (id, hash, tenant, role, name, created_at)
VALUES (:id, :hash, :tenant, :role, :name, :created_at)

-- name: api_keys
SELECT id, tenant, role, name, created_at, revoked_at FROM api_keys ORDER BY id

-- name: api_key
SELECT id, tenant, role, name FROM api_keys WHERE hash = :hash AND revoked_at IS NULL

-- name: revoke_api_key
UPDATE api_keys SET revoked_at = coalesce(revoked_at, :now) WHERE id = :id RETURNING id

-- name: revoked
SELECT id FROM api_keys WHERE revoked_at IS NOT NULL
UNION ALL SELECT id FROM erasures WHERE team IS NULL

-- name: insert_token
INSERT INTO tokens (hash, key_id, tenant, role, user_id, context, expires_at)
VALUES (:hash, :key_id, :tenant, :role, :user_id, :context, :expires_at)

-- name: drop_expired_tokens
DELETE FROM tokens WHERE expires_at < :now

-- name: token
SELECT key_id, tokens.tenant, tokens.role, user_id, context, expires_at
FROM tokens LEFT JOIN api_keys ON api_keys.id = tokens.key_id
WHERE tokens.hash = :hash AND expires_at > :now AND revoked_at IS NULL

-- name: erase_tokens
DELETE FROM tokens WHERE tenant = :tenant AND user_id = :user
