-- One row for each segment file of a camera. Times are the source's, in seconds.
CREATE TABLE clip_segments (
    source INTEGER NOT NULL,
    start_time REAL NOT NULL,
    end_time REAL NOT NULL,
    byte_count INTEGER NOT NULL,
    PRIMARY KEY (source, start_time)
) WITHOUT ROWID;
-- A camera's clip settings, lines and zones from each edit on, as JSON.
CREATE TABLE clip_configs (
    source INTEGER NOT NULL,
    time REAL NOT NULL,
    settings TEXT NOT NULL,
    shapes TEXT NOT NULL,
    PRIMARY KEY (source, time)
) WITHOUT ROWID;
