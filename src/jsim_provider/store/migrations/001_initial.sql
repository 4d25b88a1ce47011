-- Small things that are read whole at start, as JSON: queues, recurring jobs, accounts, settings.
CREATE TABLE documents (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (kind, key)
) WITHOUT ROWID;

-- Jobs from one shell share an environment of kilobytes, so it is stored once.
CREATE TABLE environments (
    digest BLOB PRIMARY KEY,
    entries BLOB NOT NULL
);

CREATE TABLE submissions (
    id INTEGER PRIMARY KEY, -- that of its first job
    count INTEGER NOT NULL,
    owner TEXT NOT NULL,
    submitted_at REAL NOT NULL,
    origin TEXT NOT NULL,
    recurrence INTEGER,
    failed INTEGER NOT NULL DEFAULT 0,
    environment BLOB,
    spec BLOB NOT NULL -- MessagePack, without the environment
);
CREATE INDEX submissions_by_environment ON submissions (environment) WHERE environment IS NOT NULL;
CREATE INDEX submissions_by_recurrence ON submissions (recurrence) WHERE recurrence IS NOT NULL;

CREATE TABLE dependencies (
    submission INTEGER NOT NULL REFERENCES submissions ON DELETE CASCADE,
    target INTEGER NOT NULL,
    whole_array INTEGER NOT NULL,
    PRIMARY KEY (submission, target, whole_array)
) WITHOUT ROWID;
CREATE INDEX dependencies_by_target ON dependencies (target, whole_array);

-- AUTOINCREMENT remembers the highest ID ever given, so that none is reused.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    submission INTEGER NOT NULL,
    queue TEXT NOT NULL,
    owner TEXT NOT NULL,
    state INTEGER NOT NULL,
    record TEXT NOT NULL -- the Job, as a JSON array
);
CREATE INDEX jobs_by_queue ON jobs (queue);
CREATE INDEX jobs_by_owner ON jobs (owner);
CREATE INDEX jobs_by_state ON jobs (state);

-- Outlives its jobs: a repeated request must not run them again after they were deleted.
CREATE TABLE requests (
    owner TEXT NOT NULL,
    request_id BLOB NOT NULL,
    first_job INTEGER NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (owner, request_id)
) WITHOUT ROWID;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    user TEXT NOT NULL,
    action TEXT NOT NULL,
    target TEXT NOT NULL
);
