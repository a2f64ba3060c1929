-- What a camera's latest event has changed since its row of `checkpoints`, which outdates it.
CREATE TABLE partial_checkpoints (source INTEGER PRIMARY KEY, state BLOB NOT NULL);
CREATE TRIGGER checkpoint_replaced AFTER UPDATE ON checkpoints BEGIN
    DELETE FROM partial_checkpoints WHERE source = old.source;
END;
CREATE TRIGGER checkpoint_deleted AFTER DELETE ON checkpoints BEGIN
    DELETE FROM partial_checkpoints WHERE source = old.source;
END;
