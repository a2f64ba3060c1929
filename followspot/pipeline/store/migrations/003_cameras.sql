-- A camera keeps one row of jobs, of documents and of sources for life. They hold its history.
ALTER TABLE jobs ADD COLUMN is_camera INTEGER NOT NULL DEFAULT 0;
-- settings contains passwords. session is the tracker and operators that the source's checkpoint
-- was written with, or NULL if that holds no target.
CREATE TABLE cameras (
    job INTEGER PRIMARY KEY,
    name_key TEXT NOT NULL UNIQUE,
    settings TEXT NOT NULL,
    revision INTEGER NOT NULL DEFAULT 1,
    enabled_changed REAL NOT NULL,
    session TEXT
);
-- The picture to show while a camera is not connected.
CREATE TABLE snapshots (
    source INTEGER PRIMARY KEY,
    frame INTEGER NOT NULL,
    time REAL NOT NULL,
    jpeg BLOB NOT NULL
);
-- Without these, a filter that matches few events would read all of a camera's history.
CREATE INDEX events_by_type ON events (source, type, utc);
CREATE INDEX events_by_name ON events (source, name, utc) WHERE name IS NOT NULL;
CREATE INDEX events_by_label ON events (source, label, utc) WHERE label IS NOT NULL;
