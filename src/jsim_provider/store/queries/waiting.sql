-- A span is a pair of a first and a last job ID.

-- name: counts_in_states
-- For each span.
SELECT (
    SELECT count(*) FROM jobs INDEXED BY jobs_by_state
    WHERE state IN (SELECT value FROM json_each(?1))
      AND id BETWEEN json_extract(span.value, '$[0]') AND json_extract(span.value, '$[1]')
) FROM json_each(?2) AS span ORDER BY span.key;

-- name: some_in_states
SELECT jobs.id FROM json_each(?2) AS span CROSS JOIN jobs INDEXED BY jobs_by_state
WHERE state IN (SELECT value FROM json_each(?1))
  AND jobs.id BETWEEN json_extract(span.value, '$[0]') AND json_extract(span.value, '$[1]')
LIMIT ?3;

-- name: owned_by_state
-- How many of an owner's jobs within the spans are in each state, and the last of them. The index alone answers.
SELECT jobs.state, count(*), max(jobs.id) FROM json_each(?4) AS span CROSS JOIN jobs INDEXED BY jobs_by_group
WHERE state IN (SELECT value FROM json_each(?1)) AND queue IN (SELECT value FROM json_each(?2)) AND owner = ?3
  AND jobs.id BETWEEN json_extract(span.value, '$[0]') AND json_extract(span.value, '$[1]')
GROUP BY jobs.state;

-- name: some_owned_in_states
SELECT jobs.id FROM json_each(?4) AS span CROSS JOIN jobs INDEXED BY jobs_by_group
WHERE state IN (SELECT value FROM json_each(?1)) AND queue IN (SELECT value FROM json_each(?2)) AND owner = ?3
  AND jobs.id BETWEEN json_extract(span.value, '$[0]') AND json_extract(span.value, '$[1]')
LIMIT ?5;

-- name: spans_of_origin
SELECT id, id + count - 1 FROM submissions WHERE id > ? AND origin = ? ORDER BY id;

-- name: reported_spans
SELECT first, last FROM reported WHERE owner = ? ORDER BY last;

-- name: put_reported
-- The span grows down to the owner's previous job, and takes in the spans that it then touches.
WITH lowest (id) AS (SELECT coalesce(max(id), 0) + 1 FROM jobs INDEXED BY jobs_by_owner WHERE owner = ?1 AND id < ?2),
touched AS (SELECT first, last FROM reported, lowest WHERE owner = ?1 AND last >= lowest.id - 1 AND first <= ?3 + 1)
INSERT OR REPLACE INTO reported (owner, first, last)
SELECT ?1, min(first), max(last) FROM (SELECT id AS first, ?3 AS last FROM lowest UNION ALL SELECT * FROM touched);

-- name: delete_covered_reports
-- Those that `put_reported` took into the span that ends at or after this ID.
WITH merged AS (SELECT first, last FROM reported WHERE owner = ?1 AND last >= ?2 ORDER BY first, last DESC LIMIT 1)
DELETE FROM reported
WHERE owner = ?1 AND last >= (SELECT first FROM merged) AND last < (SELECT last FROM merged);

-- name: keep_reported_before
-- This and the next two cut a span out of those that are reported.
INSERT OR IGNORE INTO reported (owner, first, last)
SELECT owner, first, ?2 - 1 FROM (SELECT * FROM reported WHERE owner = ?1 AND last >= ?2 ORDER BY last LIMIT 1)
WHERE first < ?2;

-- name: delete_reported_within
DELETE FROM reported WHERE owner = ?1 AND last BETWEEN ?2 AND ?3;

-- name: keep_reported_after
UPDATE reported SET first = max(first, ?2 + 1)
WHERE owner = ?1 AND last = (SELECT min(last) FROM reported WHERE owner = ?1 AND last > ?2);
