-- name: extend_histories
-- A job may be gone by the end of the transaction that changed it.
INSERT INTO histories (job, steps)
SELECT jobs.id, json_extract(value, '$[1]') FROM json_each(?) CROSS JOIN jobs ON jobs.id = json_extract(value, '$[0]')
WHERE true
ON CONFLICT (job) DO UPDATE SET steps = steps || ',' || excluded.steps;

-- name: history
SELECT steps FROM histories WHERE job = ?;

-- name: store_identity
SELECT name FROM store_identity;

-- name: put_seen_message
INSERT OR REPLACE INTO seen_messages (digest, expires_at) VALUES (?, ?);

-- name: seen_message
SELECT 1 FROM seen_messages WHERE digest = ?;

-- name: forget_seen_messages
DELETE FROM seen_messages WHERE expires_at < ?;
