-- name: audit
INSERT INTO audit (time, user, action, target) VALUES (?, ?, ?, ?);

-- name: audit_after
SELECT id, time, user, action, target FROM audit WHERE id > ? ORDER BY id LIMIT ?;
