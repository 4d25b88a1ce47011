-- Each page_ query gives one row, for a thread must take the GIL back for every row. The words in
-- braces are the fragments here, or come from the table of orders in engine/listing.py.

-- name: put_name
INSERT OR IGNORE INTO names (first, last, folded) SELECT id, id + count - 1, ?2 FROM submissions WHERE id = ?1;

-- name: group_sizes
SELECT state, queue, owner, count(*) FROM jobs INDEXED BY jobs_by_group GROUP BY state, queue, owner;

-- name: named_extent
-- How many jobs match, up to just over a few, and IDs between which they all lie.
SELECT total(last - first + 1), min(first), iif(count(*) > :few, (SELECT max(id) FROM jobs), max(last)) FROM (
    SELECT first, last FROM names NOT INDEXED WHERE instr(folded, :text) OR first = :array ORDER BY first LIMIT :few + 1
);

-- name: named
-- And every array that may be a sweep, whose jobs can each have another name.
SELECT first, last FROM names INDEXED BY names_in_order WHERE folded IN (SELECT value FROM json_each(?))
UNION ALL
SELECT first, last FROM names NOT INDEXED
WHERE last > first AND (SELECT instr(spec, CAST('sweep' AS BLOB)) FROM submissions WHERE id = first)
LIMIT ?;

-- name: groups
SELECT json_extract(value, '$[0]') AS state, json_extract(value, '$[1]') AS queue, json_extract(value, '$[2]') AS owner
FROM json_each(:groups);

-- name: rest_of_group
FROM jobs INDEXED BY {group_index}
WHERE state = job.state AND queue = job.queue AND owner = job.owner
  AND {position} {beyond} iif({label} = :label, :position, :start)
  AND (:text = '' OR +id BETWEEN :lowest AND :highest
       AND (SELECT instr(folded, :text) OR first = :array FROM names WHERE first = submission))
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
    FROM names NOT INDEXED CROSS JOIN jobs AS job NOT INDEXED ON id BETWEEN first AND last
    WHERE (instr(folded, :text) OR first = :array) AND (state, queue, owner) IN ({groups})
      AND (label, position) {beyond} (:label, :position)
    ORDER BY label {direction}, position {direction} LIMIT :limit
);

-- name: page_from_few_by_name
SELECT json_group_array(json_array(folded, id, id)) FROM (
    SELECT folded, id
    FROM ({groups}) CROSS JOIN jobs INDEXED BY jobs_by_group USING (state, queue, owner)
    CROSS JOIN names ON first = submission
    WHERE (instr(folded, :text) OR first = :array) AND (folded, id) {beyond} (:label, :position)
    ORDER BY folded {direction}, id {direction} LIMIT :limit
);

-- name: page_from_names
SELECT json_group_array(json_array(folded, id, id)) FROM (
    SELECT folded, id
    FROM names INDEXED BY names_in_order CROSS JOIN jobs NOT INDEXED
    ON id BETWEEN iif(folded = :label AND :start = 0, max(first, :position + 1), first)
              AND iif(folded = :label AND :start > 0, min(last, :position - 1), last)
    WHERE (folded, first) {beyond}= (:label, coalesce((SELECT max(first) FROM names WHERE first <= :position), 0))
      AND (instr(folded, :text) OR first = :array) AND (state, queue, owner) IN ({groups})
    ORDER BY folded {direction}, first {direction}, id {direction} LIMIT :limit
);

-- name: actions_on
SELECT id, time, user, action, target FROM audit WHERE target IN (?, ?) AND action <> 'submit' ORDER BY id DESC LIMIT 50;
