-- name: file_tags
SELECT first_job, tag FROM file_tags ORDER BY first_job;

-- name: put_file_tag
INSERT OR REPLACE INTO file_tags (first_job, tag) VALUES (?, ?);

-- name: lineage
SELECT name, generation, coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'jobs'), 0) FROM store_identity;

-- name: former_identities
SELECT name, last_job FROM former_identities ORDER BY last_job;

-- name: put_former_identity
INSERT OR REPLACE INTO former_identities (name, last_job) VALUES (?, ?);

-- name: put_lineage
UPDATE store_identity SET name = ?, generation = ?;

-- name: delete_last_job_id
DELETE FROM sqlite_sequence WHERE name = 'jobs';

-- name: put_last_job_id
INSERT INTO sqlite_sequence (name, seq) VALUES ('jobs', ?);

-- name: attempts_begun
-- Given the least state of a started job, and of a finished one.
SELECT json_array_length(record, '$[6]') + (state >= ?2 AND state < ?3) FROM jobs WHERE id = ?1;

-- name: specs
SELECT spec FROM submissions;
