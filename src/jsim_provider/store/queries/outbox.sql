-- name: put_parcel
INSERT INTO outbox (channel, first, count, size, messages) VALUES (?, ?, ?, ?, ?);

-- name: next_parcel
SELECT first, messages FROM outbox WHERE channel = ? AND first >= ? ORDER BY first LIMIT 1;

-- name: delete_parcels_before
DELETE FROM outbox WHERE channel = ? AND first < ?;

-- name: backlog
SELECT coalesce(sum(count), 0), coalesce(sum(size), 0) FROM outbox WHERE channel = ?;

-- name: put_burst
INSERT INTO bursts (number, changes) VALUES (?, ?);

-- name: bursts
SELECT changes FROM bursts ORDER BY number;

-- name: delete_burst
DELETE FROM bursts WHERE number = ?;

-- name: set_burst_progress
INSERT OR REPLACE INTO burst_progress (number, published) VALUES (?, ?);

-- name: burst_progress
SELECT published FROM burst_progress;
