-- The states that a job has left, oldest first. Its present one is in its record.
CREATE TABLE histories (
    job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    steps TEXT NOT NULL -- JSON arrays of a state and the time it was entered, joined by commas
);

-- Part of every job's URI, so that another server never takes it for a job of its own.
CREATE TABLE store_identity (name TEXT NOT NULL);
INSERT INTO store_identity VALUES (lower(hex(randomblob(8))));

-- SOAP messages that must not be accepted again, until they are too old to be.
CREATE TABLE seen_messages (
    digest BLOB PRIMARY KEY,
    expires_at REAL NOT NULL
) WITHOUT ROWID;
