-- The conversations. Only /clear and /cleartool change what has been appended.
CREATE TABLE log (
    id           {serial},
    conversation TEXT NOT NULL,
    space        TEXT NOT NULL, -- the workspace and memory that it belongs to: a user's id, or a group's
    kind         TEXT NOT NULL, -- user, assistant or tool; or a mark: summary or edit
    text         TEXT NOT NULL, -- what was said, as people read it
    detail       TEXT NOT NULL, -- the rest, as JSON
    created_at   BIGINT NOT NULL
);
CREATE INDEX log_by_conversation ON log (conversation, id);
CREATE INDEX log_marks ON log (conversation, id) WHERE kind IN ('summary', 'edit');
