CREATE TABLE users (
    id          TEXT PRIMARY KEY,
    name        TEXT NOT NULL,
    rank        BIGINT NOT NULL,
    plan        TEXT NOT NULL DEFAULT 'free',
    preferences TEXT NOT NULL DEFAULT '{}',
    created_at  BIGINT NOT NULL
) {clustered};
CREATE UNIQUE INDEX one_owner ON users (rank) WHERE rank = 3;

-- A device ties a source on a channel to a user. A vouched one comes from the configuration.
CREATE TABLE devices (
    id        TEXT PRIMARY KEY,
    user_id   TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    channel   TEXT NOT NULL,
    source    TEXT NOT NULL,
    chat      TEXT NOT NULL,
    label     TEXT NOT NULL,
    vouched   BOOLEAN NOT NULL,
    paired_at BIGINT NOT NULL,
    seen_at   BIGINT NOT NULL,
    UNIQUE (channel, source)
) {clustered};
CREATE INDEX devices_by_user ON devices (user_id);

CREATE TABLE tokens (
    hash       TEXT PRIMARY KEY,
    kind       TEXT NOT NULL,
    user_id    TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    device_id  TEXT REFERENCES devices ON DELETE CASCADE,
    expires_at BIGINT NOT NULL
) {clustered};
CREATE INDEX tokens_by_device ON tokens (device_id);
