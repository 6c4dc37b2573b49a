-- The conversations of the HTTP API.
CREATE TABLE sessions (
    user_id TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    id      TEXT NOT NULL,
    used_at BIGINT NOT NULL,
    PRIMARY KEY (user_id, id)
) {clustered};
CREATE INDEX sessions_by_use ON sessions (user_id, used_at);
