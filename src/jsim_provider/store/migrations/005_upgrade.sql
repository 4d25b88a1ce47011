-- One row for consecutive jobs of a submission that have one name but for the array index. So an array has one row,
-- a sweep has one for each of its names, and a change of state touches none.
DROP TABLE names;
CREATE TABLE names (
    first INTEGER PRIMARY KEY,
    last INTEGER NOT NULL,
    submission INTEGER NOT NULL,
    folded TEXT NOT NULL,
    first_index INTEGER, -- the array index of job `first`; NULL outside an array
    index_step INTEGER
);
INSERT INTO names (first, last, submission, folded, first_index, index_step)
SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]'),
       json_extract(value, '$[3]'), json_extract(value, '$[4]'), json_extract(value, '$[5]')
FROM submissions, json_each(name_rows(submissions.id, submissions.spec));
CREATE UNIQUE INDEX names_in_order ON names (folded, first);

-- A foreign key would need one more index, which every submission would pay for.
CREATE TRIGGER delete_names AFTER DELETE ON submissions BEGIN
    DELETE FROM names WHERE first BETWEEN old.id AND old.id + old.count - 1;
END;

-- Part of the names of the files of the jobs from `first_job` up to the next row's.
CREATE TABLE file_tags (
    first_job INTEGER PRIMARY KEY,
    tag TEXT NOT NULL
);

-- Goes up as a server starts and stops. The state folder has it too, so a store that was put back is noticed.
ALTER TABLE store_identity ADD COLUMN generation INTEGER NOT NULL DEFAULT 0;

-- The names that the server had before, which stay in the URIs of the jobs up to `last_job`.
CREATE TABLE former_identities (
    name TEXT PRIMARY KEY,
    last_job INTEGER NOT NULL
);
-- The owner's jobs from `first` to `last` have been reported by `jsim wait` or `jsim run`.
CREATE TABLE reported (
    owner TEXT NOT NULL,
    last INTEGER NOT NULL,
    first INTEGER NOT NULL,
    PRIMARY KEY (owner, last)
) WITHOUT ROWID;

-- What had finished before counts as reported: each run of an owner's finished jobs between two unfinished ones.
INSERT INTO reported (owner, first, last)
SELECT owner, min(id), max(id) FROM (
    SELECT owner, id, state, sum(state < 20) OVER (PARTITION BY owner ORDER BY id) AS run FROM jobs
) WHERE state >= 20 GROUP BY owner, run;
