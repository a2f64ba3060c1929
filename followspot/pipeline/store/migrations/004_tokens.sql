-- digest is the SHA-256 of the secret, which is not stored.
CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    digest BLOB NOT NULL UNIQUE,
    created REAL NOT NULL
);
