-- Each page_ query gives one row, for a thread must take the GIL back for every row. The words in
-- braces are the fragments here, or come from the table of orders in store/job_index.py.

-- name: put_names
INSERT INTO names (first, last, submission, folded, first_index, index_step)
SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]'),
       json_extract(value, '$[3]'), json_extract(value, '$[4]'), json_extract(value, '$[5]')
FROM json_each(?);

-- name: last_named
-- The last job that has a row, of those up to an ID.
SELECT last FROM names WHERE first <= ? ORDER BY first DESC LIMIT 1;

-- name: delete_spent_names
-- The rows that covered these deleted jobs, and cover no other.
DELETE FROM names
WHERE first IN (SELECT (SELECT max(first) FROM names WHERE first <= value) FROM json_each(?))
  AND NOT EXISTS (SELECT 1 FROM jobs WHERE id BETWEEN names.first AND names.last);

-- name: group_sizes
SELECT state, queue, owner, count(*) FROM jobs INDEXED BY jobs_by_group GROUP BY state, queue, owner;

-- name: matches
-- The rows of names that a search finds, and the IDs in each that it finds. That is all of them, unless the search
-- ends in an array index: `fit[7]` comes as :stem and :index, and finds the one job with that index.
SELECT first, folded, iif(is_whole, first, member) AS lowest, iif(is_whole, last, member) AS highest
FROM (
    SELECT *, instr(folded, :text) OR submission IS :array AS is_whole,
           first + (:index - first_index) / index_step AS member
    FROM names {names_index}
)
WHERE is_whole OR (
    :index IS NOT NULL AND member BETWEEN first AND last AND (:index - first_index) % index_step = 0
    AND substr(folded, length(folded) - length(:stem) + 1) = :stem
);

-- name: row_of_job
-- The key of the row of names that covers a job.
(SELECT max(first) FROM names WHERE first <= jobs.id);

-- name: is_named
EXISTS (SELECT 1 FROM ({matches}) WHERE first = {row_of_job} AND jobs.id BETWEEN lowest AND highest);

-- name: is_chosen
-- The conditions of a filter on a job's ID and on the recurring job that made it.
+id BETWEEN :first_id AND :last_id
AND (:ids IS NULL OR +id IN (SELECT value FROM json_each(:ids)))
AND (:recurrence IS NULL OR :recurrence = (SELECT recurrence FROM submissions WHERE submissions.id = submission));

-- name: is_in_groups
(:states IS NULL OR +state IN (SELECT value FROM json_each(:states)))
AND (:queues IS NULL OR +queue IN (SELECT value FROM json_each(:queues)))
AND (:owners IS NULL OR +owner IN (SELECT value FROM json_each(:owners)));

-- name: is_wanted
:wants_all OR {is_in_groups} AND {is_chosen} AND (:text = '' OR {is_named});

-- name: block
-- The newline is a literal, for char(10) would be called for each row.
SELECT json_group_array(id) FILTER (WHERE {is_wanted}), CAST(coalesce(group_concat(record, x'0A'), '') AS BLOB)
FROM jobs NOT INDEXED WHERE id BETWEEN :first AND :last;

-- name: keys_in_block
SELECT json_group_array(id), json_group_array(queue)
FROM jobs NOT INDEXED WHERE id BETWEEN :first AND :last AND ({is_wanted});

-- name: named_extent
-- How many jobs match, up to just over a few, and IDs between which they all lie.
SELECT total(highest - lowest + 1), min(lowest), iif(count(*) > :few, (SELECT max(id) FROM jobs), max(highest))
FROM (SELECT lowest, highest FROM ({matches}) ORDER BY first LIMIT :few + 1);

-- name: named
SELECT first, last FROM names INDEXED BY names_in_order WHERE folded IN (SELECT value FROM json_each(?)) LIMIT ?;

-- name: groups
SELECT json_extract(value, '$[0]') AS state, json_extract(value, '$[1]') AS queue, json_extract(value, '$[2]') AS owner
FROM json_each(:groups);

-- name: rest_of_group
FROM jobs INDEXED BY {group_index}
WHERE state = job.state AND queue = job.queue AND owner = job.owner
  AND {position} {beyond} iif({label} = :label, :position, :start)
  AND (:text = '' OR +id BETWEEN :lowest AND :highest AND {is_named}) AND {is_chosen}
ORDER BY {position} {direction};

-- name: page_from_groups
-- A page of N jobs comes from the N groups whose next jobs are the nearest.
WITH heads AS MATERIALIZED (
    SELECT *, {label} AS label, (SELECT {position} {rest_of_group} LIMIT 1) AS head
    FROM ({groups}) AS job WHERE label {beyond}= :label
), nearest AS MATERIALIZED (
    SELECT * FROM heads WHERE head IS NOT NULL ORDER BY label {direction}, head {direction} LIMIT :limit
)
SELECT json_group_array(json_array(label, position, id)) FROM (
    SELECT label, {position} AS position, id
    FROM nearest AS job CROSS JOIN jobs ON id IN (SELECT id {rest_of_group} LIMIT :limit)
    ORDER BY label {direction}, position {direction} LIMIT :limit
);

-- name: page_from_few_named
SELECT json_group_array(json_array(label, position, id)) FROM (
    SELECT {label} AS label, job.{position} AS position, id
    FROM ({matches}) CROSS JOIN jobs AS job NOT INDEXED ON id BETWEEN lowest AND highest
    WHERE (state, queue, owner) IN ({groups}) AND {is_chosen}
      AND (label, position) {beyond} (:label, :position)
    ORDER BY label {direction}, position {direction} LIMIT :limit
);

-- name: page_from_few_by_name
SELECT json_group_array(json_array(folded, id, id)) FROM (
    SELECT folded, id
    FROM ({groups}) CROSS JOIN jobs INDEXED BY jobs_by_group USING (state, queue, owner)
    CROSS JOIN ({matches}) ON first = {row_of_job}
    WHERE +id BETWEEN lowest AND highest AND (folded, id) {beyond} (:label, :position) AND {is_chosen}
    ORDER BY folded {direction}, id {direction} LIMIT :limit
);

-- name: page_from_names
SELECT json_group_array(json_array(folded, id, id)) FROM (
    SELECT folded, id
    FROM ({matches_by_name}) CROSS JOIN jobs NOT INDEXED
    ON id BETWEEN iif(folded = :label AND :start = 0, max(lowest, :position + 1), lowest)
              AND iif(folded = :label AND :start > 0, min(highest, :position - 1), highest)
    WHERE (folded, first) {beyond}= (:label, coalesce((SELECT max(first) FROM names WHERE first <= :position), 0))
      AND (state, queue, owner) IN ({groups}) AND {is_chosen}
    ORDER BY folded {direction}, first {direction}, id {direction} LIMIT :limit
);

-- name: counts_between
-- For each group, in order: how many of its jobs have IDs from :first to :last. It reads only the index.
SELECT json_group_array((
    SELECT count(*) FROM jobs INDEXED BY jobs_by_group
    WHERE state = job.state AND queue = job.queue AND owner = job.owner AND id BETWEEN :first AND :last
)) FROM ({groups}) AS job;

-- name: actions_on
SELECT time, user, action FROM audit WHERE target IN (?, ?) AND action <> 'submit' ORDER BY id DESC LIMIT 50;
