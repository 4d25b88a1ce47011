-- Each state of a job carries its own data, and causes have codes. The functions are in store/format4.py.
UPDATE jobs SET record = upgraded_job(record);
UPDATE bursts SET changes = upgraded_burst(changes);
UPDATE documents SET body = upgraded_recurrence(body) WHERE kind = 'recurrence';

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

-- For retention. The age of a request whose jobs are gone counts from the upgrade.
ALTER TABLE requests ADD COLUMN made_at REAL;
UPDATE requests SET made_at = coalesce((SELECT submitted_at FROM submissions WHERE id = first_job), strftime('%s', 'now'));
CREATE INDEX requests_by_job ON requests (first_job);

-- The bytes of a job's output and sandbox as its last attempt ended. A job without any needs no row.
CREATE TABLE stored_by_job (
    job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    owner TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    is_measured INTEGER NOT NULL -- 0 until the server has looked through its files
);
CREATE INDEX stored_unmeasured ON stored_by_job (job) WHERE NOT is_measured;
-- Those that have run, and the first of each submission for the sake of its upload.
INSERT INTO stored_by_job
SELECT id, owner, 0, 0 FROM jobs WHERE id = submission OR json_array_length(record, '$[6]') > 0;

-- The sums of those bytes.
CREATE TABLE stored_by_owner (
    owner TEXT PRIMARY KEY,
    bytes INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO stored_by_owner SELECT DISTINCT owner, 0 FROM stored_by_job;
CREATE TRIGGER stored_added AFTER INSERT ON stored_by_job BEGIN
    INSERT INTO stored_by_owner VALUES (new.owner, new.bytes) ON CONFLICT (owner) DO UPDATE SET bytes = bytes + new.bytes;
END;
CREATE TRIGGER stored_changed AFTER UPDATE ON stored_by_job BEGIN
    UPDATE stored_by_owner SET bytes = bytes + new.bytes - old.bytes WHERE owner = new.owner;
END;
CREATE TRIGGER stored_deleted AFTER DELETE ON stored_by_job BEGIN
    UPDATE stored_by_owner SET bytes = bytes - old.bytes WHERE owner = old.owner;
END;

-- What srun has started in the latest attempt of each job that uses it.
CREATE TABLE steps (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    attempt INTEGER NOT NULL,
    number INTEGER NOT NULL,
    name TEXT NOT NULL,
    tasks INTEGER NOT NULL,
    cpus INTEGER NOT NULL,
    started_at REAL NOT NULL,
    finished_at REAL,
    exit_code INTEGER NOT NULL DEFAULT 0,
    signal INTEGER NOT NULL DEFAULT 0,
    cpu_milliseconds INTEGER NOT NULL DEFAULT 0,
    peak_memory INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (job, attempt, number)
) WITHOUT ROWID;

-- What each attempt used. A row outlives its job. Figures of memory are in byte-seconds.
CREATE TABLE usage (
    owner TEXT NOT NULL,
    queue TEXT NOT NULL,
    name TEXT NOT NULL, -- without an array index
    ended_at REAL NOT NULL,
    job INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    wall_seconds REAL NOT NULL,
    cpu_seconds REAL NOT NULL,
    cpu_seconds_asked REAL NOT NULL, -- its CPUs, for as long as it ran
    gpu_seconds REAL NOT NULL,
    memory_seconds REAL NOT NULL, -- its peak, for as long as it ran
    memory_seconds_asked REAL NOT NULL,
    memory_seconds_of_asked REAL NOT NULL, -- memory_seconds if it asked for memory, and otherwise 0
    PRIMARY KEY (owner, queue, name, job, attempt)
) WITHOUT ROWID;
INSERT INTO usage
SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]'),
       json_extract(value, '$[3]'), json_extract(value, '$[4]'), json_extract(value, '$[5]'),
       json_extract(value, '$[6]'), json_extract(value, '$[7]'), json_extract(value, '$[8]'),
       json_extract(value, '$[9]'), json_extract(value, '$[10]'), json_extract(value, '$[11]'),
       json_extract(value, '$[12]')
FROM jobs JOIN submissions ON submissions.id = submission, json_each(usage_rows(record, jobs.owner, spec))
WHERE json_array_length(record, '$[6]') > 0;
