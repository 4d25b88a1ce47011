-- name: finished_before
SELECT id FROM jobs WHERE state >= ? AND json_extract(record, '$[5]') < ?;

-- name: finished_beyond_count
-- Each owner's are counted apart. Those of an unfinished array can't go yet, so they push no others out.
SELECT id FROM (
    SELECT id, row_number() OVER (PARTITION BY owner ORDER BY json_extract(record, '$[5]') DESC, id DESC) AS place
    FROM jobs
    WHERE state >= ?1 AND submission NOT IN (SELECT submission FROM jobs WHERE state < ?1)
) WHERE place > ?2;

-- name: of_whole_submissions
-- Those of the given jobs whose submission has no job but given ones.
WITH given AS (
    SELECT submission, count(*) AS jobs FROM jobs WHERE id IN (SELECT value FROM json_each(?)) GROUP BY submission
), whole AS (
    SELECT id, count FROM given JOIN submissions ON id = submission
    WHERE given.jobs = (SELECT count(*) FROM jobs WHERE jobs.id BETWEEN submissions.id AND submissions.id + count - 1)
)
SELECT jobs.id FROM whole JOIN jobs ON jobs.id BETWEEN whole.id AND whole.id + whole.count - 1 ORDER BY jobs.id;

-- name: audit_entries_before
-- Never the newest, whose number the next entry's follows.
SELECT id FROM audit WHERE time < ? AND id < (SELECT max(id) FROM audit);

-- name: delete_audit_entries
DELETE FROM audit WHERE id IN (SELECT value FROM json_each(?));

-- name: spent_requests_before
-- A request is remembered for as long as any of its jobs is kept.
SELECT first_job FROM requests
WHERE made_at < ? AND NOT EXISTS (SELECT 1 FROM jobs WHERE id BETWEEN first_job AND first_job + count - 1);

-- name: delete_requests
DELETE FROM requests WHERE first_job IN (SELECT value FROM json_each(?));
