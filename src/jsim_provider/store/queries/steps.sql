-- name: next_step
SELECT coalesce(max(number) + 1, 0) FROM steps WHERE job = ? AND attempt = ?;

-- name: delete_earlier_steps
DELETE FROM steps WHERE job = ? AND attempt < ?;

-- name: start_step
INSERT INTO steps (job, attempt, number, name, tasks, cpus, started_at)
SELECT id, ?2, ?3, ?4, ?5, ?6, ?7 FROM jobs WHERE id = ?1;

-- name: end_step
UPDATE steps SET finished_at = ?4, exit_code = ?5, signal = ?6, cpu_milliseconds = ?7, peak_memory = ?8
WHERE job = ?1 AND attempt = ?2 AND number = ?3 AND finished_at IS NULL;

-- name: is_step_running
SELECT finished_at IS NULL FROM steps WHERE job = ? AND attempt = ? AND number = ?;

-- name: jobs_with_steps
SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM steps WHERE job = value) ORDER BY value;

-- name: steps
SELECT job, number, name, tasks, cpus, started_at, finished_at, exit_code, signal, cpu_milliseconds, peak_memory
FROM steps WHERE job = ? AND attempt = ? AND number >= ? ORDER BY number LIMIT ?;
