-- Adding a column without a constraint rewrites no row, so `rows` can be of any size.
CREATE TABLE labels (
    source INTEGER NOT NULL,
    number INTEGER NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (source, number),
    UNIQUE (source, name)
) WITHOUT ROWID;
ALTER TABLE rows ADD COLUMN label INTEGER;
ALTER TABLE events ADD COLUMN label TEXT;
-- Every index ends with the rowid, so this one orders a source's events by id.
CREATE INDEX events_by_source_and_id ON events (source);
ALTER TABLE sources ADD COLUMN identity TEXT;
ALTER TABLE sources ADD COLUMN warnings TEXT;
-- job is 0 in the outbox of `followspot run`. cursor is the id of the last message attempted.
CREATE TABLE receivers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER NOT NULL,
    kind TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    address TEXT NOT NULL,
    cursor INTEGER NOT NULL DEFAULT 0,
    pending_count INTEGER NOT NULL DEFAULT 0,
    delivered_count INTEGER NOT NULL DEFAULT 0,
    refused_count INTEGER NOT NULL DEFAULT 0,
    error TEXT
);
CREATE INDEX receivers_by_job ON receivers (job);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    receiver INTEGER NOT NULL,
    key TEXT NOT NULL,
    json TEXT NOT NULL,
    is_refused INTEGER NOT NULL DEFAULT 0,
    UNIQUE (receiver, key)
);
CREATE INDEX messages_by_receiver ON messages (receiver, is_refused, id);
