-- The files of a workspace that the API knows by an id.
CREATE TABLE files (
    seq          {serial},
    id           TEXT NOT NULL UNIQUE,
    user_id      TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    path         TEXT NOT NULL,
    name         TEXT NOT NULL,
    search       TEXT NOT NULL, -- name in lower case
    content_type TEXT NOT NULL,
    size         BIGINT NOT NULL,
    installed    BOOLEAN NOT NULL,
    session_id   TEXT NOT NULL,
    task_id      TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    UNIQUE (user_id, path)
);
CREATE INDEX files_by_user ON files (user_id, seq, search, content_type, installed);
CREATE INDEX files_by_session ON files (user_id, session_id, seq);
CREATE INDEX files_by_task ON files (user_id, task_id, seq);

-- The sums of each user's files.
CREATE TABLE storage (
    user_id TEXT PRIMARY KEY REFERENCES users ON DELETE CASCADE,
    bytes   BIGINT NOT NULL,
    files   BIGINT NOT NULL
) {clustered};
