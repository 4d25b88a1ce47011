-- name: put_jobs
-- One statement for the whole batch: executemany would take the GIL back for every row.
INSERT INTO jobs (id, submission, queue, owner, state, record)
SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]'),
       (SELECT owner FROM submissions WHERE id = json_extract(value, '$[1]')), json_extract(value, '$[4][0]'), value
FROM json_each(?) WHERE true
ON CONFLICT (id) DO UPDATE SET queue = excluded.queue, state = excluded.state, record = excluded.record;

-- name: delete_jobs
DELETE FROM jobs WHERE id IN (SELECT value FROM json_each(?));

-- name: put_submission
INSERT INTO submissions (id, count, owner, submitted_at, origin, recurrence, environment, spec)
VALUES (?, ?, ?, ?, ?, ?, ?, ?);

-- name: put_dependencies
INSERT OR IGNORE INTO dependencies (submission, target, whole_array)
SELECT ?, json_extract(value, '$.target'), json_extract(value, '$.whole_array') FROM json_each(?);

-- name: dependents
SELECT id, count FROM submissions WHERE id IN (
    SELECT submission FROM dependencies WHERE target = ? AND whole_array = 0
    UNION SELECT submission FROM dependencies WHERE target = ? AND whole_array = 1
) ORDER BY id;

-- name: followers
-- Of the jobs between two IDs, and of one array.
SELECT submission, target, whole_array FROM dependencies WHERE target BETWEEN ?1 AND ?2 AND NOT whole_array
UNION ALL SELECT submission, target, whole_array FROM dependencies WHERE target = ?3 AND whole_array;

-- name: next_dependent
SELECT (SELECT min(jobs.id) FROM jobs WHERE jobs.id BETWEEN max(submissions.id, ?1) AND submissions.id + count - 1) AS job
FROM dependencies JOIN submissions ON submissions.id = submission
WHERE submission >= coalesce((SELECT max(id) FROM submissions WHERE id <= ?1), 0) AND job IS NOT NULL
ORDER BY submission LIMIT 1;

-- name: set_failed
UPDATE submissions SET failed = ?1 WHERE id = ?2 AND failed <> ?1;

-- name: delete_empty_submissions
DELETE FROM submissions
WHERE id IN (SELECT value FROM json_each(?))
  AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id BETWEEN submissions.id AND submissions.id + count - 1)
RETURNING environment;

-- name: put_environment
INSERT OR IGNORE INTO environments (digest, entries) VALUES (?, ?);

-- name: delete_unused_environment
DELETE FROM environments WHERE digest = ?1 AND NOT EXISTS (SELECT 1 FROM submissions WHERE environment = ?1);

-- name: environment
SELECT entries FROM environments WHERE digest = ?;

-- name: submissions
-- Here and in the next, the second parameter is the submission whose spec is at hand already.
SELECT id, owner, submitted_at, origin, recurrence, failed, environment, iif(id = ?2, NULL, spec)
FROM submissions WHERE id IN (SELECT value FROM json_each(?1));

-- name: job
SELECT record, submission, submissions.owner, submitted_at, origin, recurrence, failed, environment,
       iif(submission = ?2, NULL, spec)
FROM jobs JOIN submissions ON submissions.id = submission WHERE jobs.id = ?1;

-- name: absent_jobs
SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id = value);

-- name: last_job_id
SELECT seq FROM sqlite_sequence WHERE name = 'jobs';

-- name: jobs_by_id
SELECT submission, record FROM jobs WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id;

-- name: jobs_below_state
SELECT submission, record FROM jobs INDEXED BY jobs_by_state WHERE state < ? ORDER BY +id;

-- name: next_job
SELECT min(id) FROM jobs WHERE id >= ?;

-- name: next_blocks
-- The numbers of the first ?3 blocks, of ?2 IDs each, that have a job from ?1 on.
WITH RECURSIVE blocks (number) AS (
    SELECT min(id) / ?2 FROM jobs WHERE id >= ?1
    UNION ALL
    SELECT (SELECT min(id) FROM jobs WHERE id >= (number + 1) * ?2) / ?2 FROM blocks WHERE number IS NOT NULL
    LIMIT ?3
)
SELECT number FROM blocks WHERE number IS NOT NULL;

-- name: next_job_by_queue
SELECT min(id) FROM jobs INDEXED BY jobs_by_queue WHERE queue = ? AND id >= ?;

-- name: next_job_by_owner
SELECT min(id) FROM jobs INDEXED BY jobs_by_owner WHERE owner = ? AND id >= ?;

-- name: next_job_by_state
SELECT min(id) FROM jobs INDEXED BY jobs_by_state WHERE state = ? AND id >= ?;

-- name: next_job_by_recurrence
SELECT min(jobs.id) FROM jobs, (
    SELECT id, count FROM submissions INDEXED BY submissions_by_recurrence
    WHERE recurrence = ?1 AND id >= coalesce((SELECT max(id) FROM submissions WHERE id <= ?2), 0)
    ORDER BY id LIMIT 2
) AS runs WHERE jobs.id BETWEEN max(runs.id, ?2) AND runs.id + runs.count - 1;

-- name: put_request
INSERT INTO requests (owner, request_id, first_job, count, made_at)
VALUES (?1, ?2, ?3, ?4, (SELECT submitted_at FROM submissions WHERE id = ?3));

-- name: put_void_request
-- Requests are deleted by their first job, so each of these has a number of its own that no job has.
INSERT INTO requests (owner, request_id, first_job, count, made_at)
VALUES (?1, ?2, (SELECT min(coalesce(min(first_job), 0), 0) - 1 FROM requests), 0, ?3);

-- name: request
SELECT first_job, count FROM requests WHERE owner = ? AND request_id = ?;

-- name: any_run
SELECT 1 FROM submissions WHERE recurrence = ? LIMIT 1;
