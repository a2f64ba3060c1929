-- since and until bound the rows that it changed, in seconds.
CREATE TABLE corrections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'pending',
    created REAL NOT NULL,
    type TEXT NOT NULL,
    target TEXT NOT NULL,
    frame INTEGER,
    x REAL, y REAL, w REAL, h REAL,
    name TEXT,
    other TEXT,
    tracks_backward INTEGER NOT NULL,
    creates_target INTEGER NOT NULL,
    since REAL,
    until REAL,
    tracked_frames INTEGER NOT NULL DEFAULT 0,
    error TEXT
);
CREATE INDEX corrections_by_source ON corrections (source);
CREATE INDEX pending_corrections ON corrections (source) WHERE state = 'pending';
-- What a correction replaced. Separate from corrections, because it is large.
CREATE TABLE undo_records (correction INTEGER PRIMARY KEY, data BLOB NOT NULL);
-- A source has a row here from its first correction on. Until then its keyframes are those of its
-- pipeline and its commands. last_target_number includes the targets that an undo can restore.
CREATE TABLE revisions (
    source INTEGER PRIMARY KEY,
    revision INTEGER NOT NULL DEFAULT 0,
    exported_revision INTEGER NOT NULL DEFAULT 0,
    last_target_number INTEGER NOT NULL
);
CREATE TABLE keyframes (
    source INTEGER NOT NULL,
    target TEXT NOT NULL,
    frame INTEGER NOT NULL,
    x REAL, y REAL, w REAL, h REAL,
    PRIMARY KEY (source, target, frame)
) WITHOUT ROWID;
CREATE TRIGGER delete_undo_record AFTER DELETE ON corrections BEGIN
    DELETE FROM undo_records WHERE correction = old.id;
END;
CREATE TRIGGER delete_corrections AFTER DELETE ON sources BEGIN
    DELETE FROM corrections WHERE source = old.id;
    DELETE FROM revisions WHERE source = old.id;
    DELETE FROM keyframes WHERE source = old.id;
END;
ALTER TABLE orders ADD COLUMN is_keyframe INTEGER NOT NULL DEFAULT 0;
