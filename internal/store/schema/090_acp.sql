-- A conversation's session with a coding agent. It outlives the agent's process.
CREATE TABLE acp_sessions (
    conversation TEXT PRIMARY KEY,
    user_id      TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    driver       TEXT NOT NULL,
    folder       TEXT NOT NULL,
    session_id   TEXT NOT NULL,
    mode         TEXT NOT NULL,
    model        TEXT NOT NULL,
    attached     BOOLEAN NOT NULL,
    gateway      TEXT NOT NULL,            -- the last to run its process
    turn         BIGINT NOT NULL DEFAULT 0, -- the last inbox row sent to it
    UNIQUE (driver, session_id)
) {clustered};
