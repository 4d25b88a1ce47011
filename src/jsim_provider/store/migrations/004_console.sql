-- The order of last changes as one number: the second above, the job's ID below.
ALTER TABLE jobs ADD COLUMN recency INTEGER AS ((CAST(json_extract(record, '$[5]') AS INTEGER) << 30) + id);

-- A group is the jobs of one state, queue and owner. Every filter is a set of groups, so two indexes serve all.
CREATE INDEX jobs_by_group ON jobs (state, queue, owner);
CREATE INDEX jobs_by_group_and_recency ON jobs (state, queue, owner, recency);

-- One row a submission, so that an array has one and a change of state touches none.
CREATE TABLE names (
    first INTEGER PRIMARY KEY REFERENCES submissions ON DELETE CASCADE,
    last INTEGER NOT NULL,
    folded TEXT NOT NULL
);
CREATE UNIQUE INDEX names_in_order ON names (folded, first);

CREATE INDEX audit_by_target ON audit (target) WHERE action <> 'submit';
