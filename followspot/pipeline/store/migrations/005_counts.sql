-- The periods in which a source gave video, in seconds of its time. setup is a CountSetup as JSON.
CREATE TABLE coverage (
    source INTEGER NOT NULL,
    start_time REAL NOT NULL,
    end_time REAL NOT NULL,
    origin REAL,
    setup TEXT NOT NULL,
    PRIMARY KEY (source, start_time)
) WITHOUT ROWID;
-- day counts from 1970 in UTC. Each blob is 96 little-endian float32, one for each quarter hour.
-- An empty name, direction or label stands for NULL.
CREATE TABLE rollups (
    source INTEGER NOT NULL,
    day INTEGER NOT NULL,
    type TEXT NOT NULL,
    name TEXT NOT NULL,
    direction TEXT NOT NULL,
    label TEXT NOT NULL,
    counts BLOB NOT NULL,
    occupied_seconds BLOB,
    PRIMARY KEY (source, day, type, name, direction, label)
) WITHOUT ROWID;
CREATE TABLE rollup_marks (
    source INTEGER PRIMARY KEY,
    rolled_to REAL NOT NULL,
    sealed_to REAL NOT NULL DEFAULT 0
);
CREATE TABLE open_visits (
    source INTEGER NOT NULL,
    time REAL NOT NULL,
    name TEXT NOT NULL,
    target TEXT NOT NULL,
    PRIMARY KEY (source, time, name, target)
) WITHOUT ROWID;

-- A change to an event invalidates the rollup from its quarter hour on, except the sealed ones.
CREATE VIEW event_changes (source, utc) AS SELECT NULL, NULL WHERE FALSE;
CREATE TRIGGER invalidate_rollup INSTEAD OF INSERT ON event_changes BEGIN
    UPDATE rollup_marks SET rolled_to = min(rolled_to, (
        SELECT CASE WHEN start >= sealed_to THEN start ELSE start + 900 END
        FROM (SELECT CAST(new.utc / 900 AS INTEGER) * 900 AS start)
    ))
    WHERE source = new.source AND new.utc > 0 AND new.utc >= sealed_to AND new.utc < rolled_to;
END;
CREATE TRIGGER invalidate_rollup_on_insert AFTER INSERT ON events
WHEN new.utc < (SELECT rolled_to FROM rollup_marks WHERE source = new.source) BEGIN
    INSERT INTO event_changes VALUES (new.source, new.utc);
    -- A visit also ends if its last event is in a sealed quarter hour.
    DELETE FROM open_visits
    WHERE (new.type = 'ended' OR new.type = 'exit' AND name = new.name) AND source = new.source
    AND target = new.target AND new.utc > 0 AND time > new.utc;
END;
CREATE TRIGGER invalidate_rollup_on_delete AFTER DELETE ON events BEGIN
    INSERT INTO event_changes VALUES (old.source, old.utc);
END;
CREATE TRIGGER invalidate_rollup_on_update
AFTER UPDATE OF type, utc, target, name, detail, label ON events BEGIN
    INSERT INTO event_changes VALUES (old.source, old.utc), (new.source, new.utc);
END;
CREATE TRIGGER delete_counts_of_source AFTER DELETE ON sources BEGIN
    DELETE FROM coverage WHERE source = old.id;
    DELETE FROM rollups WHERE source = old.id;
    DELETE FROM rollup_marks WHERE source = old.id;
    DELETE FROM open_visits WHERE source = old.id;
END;

-- The coverage of existing sources is the time between their gap events, and their series are those
-- that have events. Where the first frame's time is unknown, it begins at the first row or event.
CREATE TEMP TABLE source_entries AS
SELECT job, json_extract(value, '$.name') AS name, json_extract(value, '$.since') AS since,
    coalesce(json_extract(value, '$.time_zone'), CASE
        WHEN json_extract(value, '$.start_time') GLOB '*:*[+-][0-9][0-9]:[0-9][0-9]'
        THEN substr(json_extract(value, '$.start_time'), -6)
    END) AS time_zone
FROM documents, json_each(documents.json, '$.sources');
CREATE INDEX temp.source_entries_by_name ON source_entries (job, name);
CREATE TEMP TABLE source_extents AS
SELECT id AS source, origin,
    CASE WHEN live OR since IS NOT NULL THEN min(
        coalesce((SELECT min(time) FROM rows WHERE source = sources.id) / 1e6, sources.time),
        coalesce((SELECT min(time) FROM events WHERE source = sources.id), sources.time)
    ) ELSE 0 END AS start_time,
    sources.time + coalesce(1 / fps, 0) AS end_time,
    json_object('time_zone', coalesce(time_zone, 'UTC'), 'series', json((
        SELECT json_group_array(json_array(type, name, direction)) FROM (
            SELECT 'started' AS type, NULL AS name, NULL AS direction
            UNION SELECT type, name, CASE type WHEN 'crossed' THEN detail END FROM events
            WHERE source = sources.id AND type IN ('crossed', 'enter', 'dwell', 'exit')
            UNION SELECT 'occupancy', name, NULL FROM events
            WHERE source = sources.id AND type = 'enter'
        )
    ))) AS setup
FROM sources LEFT JOIN source_entries ON source_entries.job = sources.job
    AND source_entries.name = substr(sources.name, 1, instr(sources.name || '/', '/') - 1)
WHERE sources.time IS NOT NULL;
INSERT OR IGNORE INTO coverage (source, start_time, end_time, origin, setup)
WITH resumptions AS (
    SELECT source, start_time AS time, start_time AS previous_end FROM source_extents
    UNION ALL SELECT source, time, time - seconds FROM source_extents CROSS JOIN events
    USING (source) WHERE type = 'gap' AND seconds > 0 AND time > start_time
), spans AS (
    SELECT source, time, lead(previous_end) OVER (PARTITION BY source ORDER BY time) AS gap_start
    FROM resumptions
)
SELECT source, time, coalesce(gap_start, end_time), origin, setup
FROM spans JOIN source_extents USING (source) WHERE coalesce(gap_start, end_time) > time;
DROP TABLE temp.source_entries;
DROP TABLE temp.source_extents;
