-- A code makes a device of its user or, if it names an invitee, a new member.
CREATE TABLE pairing_codes (
    hash       TEXT PRIMARY KEY,
    user_id    TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    device_id  TEXT REFERENCES devices ON DELETE CASCADE,
    invitee    TEXT NOT NULL,
    expires_at BIGINT NOT NULL
) {clustered};

-- Wrong guesses, and notices to the owner.
CREATE TABLE pairing_counts (
    kind      TEXT NOT NULL,
    source    TEXT NOT NULL,
    count     BIGINT NOT NULL,
    lapses_at BIGINT NOT NULL,
    PRIMARY KEY (kind, source)
) {clustered};
CREATE INDEX pairing_counts_by_age ON pairing_counts (lapses_at);
