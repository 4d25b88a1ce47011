-- name: stored_by_owners
SELECT owner, bytes FROM stored_by_owner;

-- name: stored_by_owner
SELECT bytes FROM stored_by_owner WHERE owner = ?;

-- name: stored_by_jobs
SELECT job, bytes FROM stored_by_job WHERE job IN (SELECT value FROM json_each(?));

-- name: add_stored
INSERT INTO stored_by_job SELECT id, owner, ?2, ?3 FROM jobs WHERE id = ?1
ON CONFLICT (job) DO UPDATE SET bytes = bytes + ?2, is_measured = is_measured AND ?3;

-- name: charge_upload
-- To the first job that is left of a range of IDs.
INSERT INTO stored_by_job SELECT id, owner, 0, 0 FROM jobs WHERE id BETWEEN ? AND ? ORDER BY id LIMIT 1
ON CONFLICT (job) DO UPDATE SET is_measured = 0;

-- name: unmeasured_jobs
-- Each with whether it is the first that is left of its submission.
SELECT job, job = (SELECT min(id) FROM jobs AS others WHERE others.id >= jobs.submission)
FROM stored_by_job JOIN jobs ON jobs.id = job WHERE NOT is_measured LIMIT ?;

-- name: put_measured
-- Unless another attempt has ended meanwhile.
UPDATE stored_by_job SET bytes = ?2, is_measured = 1
WHERE job = ?1 AND ?3 = (SELECT coalesce(json_array_length(record, '$[6]'), 0) FROM jobs WHERE id = ?1);
