CREATE TABLE activities (
    at          {serial}, -- Unix microseconds, in the order of their commits
    id          TEXT NOT NULL UNIQUE,
    user_id     TEXT NOT NULL REFERENCES users ON DELETE CASCADE, -- a public one's author, a private one's reader
    parent_id   TEXT REFERENCES activities (id) ON DELETE CASCADE,
    audience    TEXT NOT NULL, -- user_id, or empty for everyone
    action      TEXT NOT NULL,
    role_id     TEXT NOT NULL,
    target_type TEXT NOT NULL,
    topic_id    TEXT NOT NULL,
    search      TEXT NOT NULL, -- the target's label and detail in lower case
    body        TEXT NOT NULL
);
CREATE INDEX activities_by_audience ON activities (audience, at);
CREATE INDEX activities_by_action ON activities (audience, action, at);
CREATE INDEX activities_by_role ON activities (audience, role_id, at);
CREATE INDEX activities_by_type ON activities (audience, target_type, at);
CREATE INDEX activities_by_topic ON activities (audience, topic_id, at);
CREATE INDEX activities_by_user ON activities (user_id, audience, at);
CREATE INDEX activities_by_parent ON activities (parent_id);
