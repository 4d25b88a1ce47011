-- name: put_usage
INSERT OR REPLACE INTO usage
SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]'),
       json_extract(value, '$[3]'), json_extract(value, '$[4]'), json_extract(value, '$[5]'),
       json_extract(value, '$[6]'), json_extract(value, '$[7]'), json_extract(value, '$[8]'),
       json_extract(value, '$[9]'), json_extract(value, '$[10]'), json_extract(value, '$[11]'),
       json_extract(value, '$[12]')
FROM json_each(?);

-- name: sum_usage
-- The inner sums follow the primary key, so they need no sorting. Names are told apart only if they are asked for.
WITH by_queue AS (
    SELECT owner, queue, '' AS name, sum(attempt = 1) AS jobs, count(*) AS attempts,
           total(wall_seconds) AS wall_seconds,
           total(cpu_seconds) AS cpu_seconds,
           total(cpu_seconds_asked) AS cpu_seconds_asked,
           total(gpu_seconds) AS gpu_seconds,
           total(memory_seconds) AS memory_seconds,
           total(memory_seconds_asked) AS memory_seconds_asked,
           total(memory_seconds_of_asked) AS memory_seconds_of_asked
    FROM usage WHERE ?1 <> 'name' AND ended_at >= ?2 AND ended_at < ?3 AND owner = coalesce(?4, owner)
    GROUP BY owner, queue
), by_name AS (
    SELECT owner, queue, name, sum(attempt = 1), count(*),
           total(wall_seconds), total(cpu_seconds), total(cpu_seconds_asked), total(gpu_seconds),
           total(memory_seconds), total(memory_seconds_asked), total(memory_seconds_of_asked)
    FROM usage WHERE ?1 = 'name' AND ended_at >= ?2 AND ended_at < ?3 AND owner = coalesce(?4, owner)
    GROUP BY owner, queue, name
)
SELECT CASE ?1 WHEN 'owner' THEN owner WHEN 'queue' THEN queue ELSE name END AS key, sum(jobs), sum(attempts),
       total(wall_seconds), total(cpu_seconds), total(cpu_seconds_asked), total(gpu_seconds),
       total(memory_seconds), total(memory_seconds_asked), total(memory_seconds_of_asked)
FROM (SELECT * FROM by_queue UNION ALL SELECT * FROM by_name)
GROUP BY key ORDER BY total(cpu_seconds) DESC, key;

-- name: usage_before
-- The primary key of each such row, as JSON.
SELECT json_array(owner, queue, name, job, attempt) FROM usage WHERE ended_at < ?;

-- name: delete_usage
DELETE FROM usage WHERE (owner, queue, name, job, attempt) IN (
    SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]'),
           json_extract(value, '$[3]'), json_extract(value, '$[4]')
    FROM json_each(?)
);
