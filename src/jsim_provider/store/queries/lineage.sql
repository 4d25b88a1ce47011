-- name: file_tags
SELECT first_job, tag FROM file_tags ORDER BY first_job;

-- name: put_file_tag
INSERT OR REPLACE INTO file_tags (first_job, tag) VALUES (?, ?);
