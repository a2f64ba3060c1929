CREATE TABLE jobs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued',
    error TEXT,
    created REAL NOT NULL,
    finished REAL,
    is_stopping INTEGER NOT NULL DEFAULT 0,
    is_deleted INTEGER NOT NULL DEFAULT 0,
    idempotency_key TEXT UNIQUE
);
-- Separate from jobs, because it is large and contains camera passwords.
CREATE TABLE documents (job INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER NOT NULL,
    name TEXT NOT NULL,
    live INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued',
    error TEXT,
    frames INTEGER NOT NULL DEFAULT 0,
    frame INTEGER,
    time REAL,
    progress REAL,
    dropped_frames INTEGER NOT NULL DEFAULT 0,
    reconnects INTEGER NOT NULL DEFAULT 0,
    width INTEGER,
    height INTEGER,
    fps REAL,
    origin REAL,
    thinned_to INTEGER NOT NULL DEFAULT 0,
    UNIQUE (job, name)
);
CREATE INDEX sources_by_name ON sources (name);
CREATE TABLE stills (source INTEGER PRIMARY KEY, jpeg BLOB NOT NULL);
CREATE TABLE checkpoints (source INTEGER PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE orders (
    source INTEGER NOT NULL,
    number INTEGER NOT NULL,
    target TEXT NOT NULL,
    frame INTEGER NOT NULL,
    x REAL, y REAL, w REAL, h REAL,
    is_done INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (source, number)
) WITHOUT ROWID;
CREATE TABLE targets (
    source INTEGER NOT NULL,
    number INTEGER NOT NULL,
    name TEXT NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER,
    PRIMARY KEY (source, number),
    UNIQUE (source, name)
) WITHOUT ROWID;
-- Fixed-point integers: microseconds, hundredths of a pixel, thousandths of score.
CREATE TABLE rows (
    source INTEGER NOT NULL,
    time INTEGER NOT NULL,
    frame INTEGER NOT NULL,
    target INTEGER NOT NULL,
    x INTEGER, y INTEGER, w INTEGER, h INTEGER,
    score INTEGER NOT NULL,
    PRIMARY KEY (source, time, frame, target)
) WITHOUT ROWID;
-- utc is 0 where it is unknown, so that it can be part of a pagination key.
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER NOT NULL,
    source INTEGER NOT NULL,
    type TEXT NOT NULL,
    frame INTEGER NOT NULL,
    time REAL NOT NULL,
    utc REAL NOT NULL,
    target TEXT,
    x REAL, y REAL,
    name TEXT,
    detail TEXT,
    seconds REAL
);
CREATE INDEX events_by_job ON events (job);
CREATE INDEX events_by_utc ON events (utc);
CREATE INDEX events_by_source ON events (source, utc);
CREATE INDEX events_by_target ON events (source, target);
CREATE TABLE pictures (event INTEGER PRIMARY KEY, jpeg BLOB NOT NULL);
