-- Messages that their destination has not yet taken. The channels themselves are documents.
CREATE TABLE outbox (
    channel TEXT NOT NULL,
    first INTEGER NOT NULL, -- the number of the first message; the others follow without a gap
    count INTEGER NOT NULL,
    size INTEGER NOT NULL,
    messages BLOB NOT NULL, -- a JSON array
    PRIMARY KEY (channel, first)
);

-- Changes of jobs that came too many at once to be turned into messages in their own commit.
CREATE TABLE bursts (
    number INTEGER PRIMARY KEY,
    changes BLOB NOT NULL -- MessagePack
);

-- Apart from the burst, whose megabytes an update would write again.
CREATE TABLE burst_progress (
    number INTEGER PRIMARY KEY REFERENCES bursts ON DELETE CASCADE,
    published INTEGER NOT NULL
);
