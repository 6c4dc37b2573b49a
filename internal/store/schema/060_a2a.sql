-- An agent that the owner trusts. Its tasks run as its user.
CREATE TABLE a2a_peers (
    id      TEXT PRIMARY KEY,
    alias   TEXT NOT NULL UNIQUE,
    user_id TEXT NOT NULL UNIQUE REFERENCES users ON DELETE CASCADE,
    route   TEXT NOT NULL
);

-- The user is the peer's for an inbound task, and the submitter for an outbound one.
CREATE TABLE a2a_tasks (
    id         TEXT PRIMARY KEY,
    direction  TEXT NOT NULL,
    peer_id    TEXT NOT NULL,
    user_id    TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    context_id TEXT NOT NULL,
    state      TEXT NOT NULL,
    error      TEXT NOT NULL,
    updated_at BIGINT NOT NULL,
    detail     TEXT NOT NULL
);
CREATE INDEX a2a_tasks_by_user ON a2a_tasks (user_id, state);
CREATE INDEX a2a_tasks_by_age ON a2a_tasks (updated_at);

-- Where the gateway that listens can be reached, for the others on the same database to say.
CREATE TABLE a2a_nodes (
    id    TEXT PRIMARY KEY,
    addrs TEXT NOT NULL
);
