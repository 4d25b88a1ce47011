-- name: put_document
INSERT OR REPLACE INTO documents (kind, key, body) VALUES (?, ?, ?);

-- name: delete_document
DELETE FROM documents WHERE kind = ? AND key = ?;

-- name: documents
SELECT body FROM documents WHERE kind = ? ORDER BY key;

-- name: documents_of_kinds
SELECT kind, key, body FROM documents WHERE kind IN (?, ?);

-- name: delete_documents_of_kinds
DELETE FROM documents WHERE kind IN (?, ?);
