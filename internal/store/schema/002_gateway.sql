-- All that stays of a finished message: its id, to know it if it comes again.
CREATE TABLE received (
    id TEXT PRIMARY KEY,
    at BIGINT NOT NULL
) {clustered};

CREATE TABLE inbox (
    seq          {serial},
    conversation TEXT NOT NULL,
    user_id      TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    device_id    TEXT NOT NULL,
    message      TEXT NOT NULL,
    started      BOOLEAN NOT NULL DEFAULT FALSE,
    stopped      BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX inbox_by_conversation ON inbox (conversation, seq);
CREATE INDEX inbox_by_user ON inbox (user_id);

CREATE TABLE outbox (
    seq        {serial},
    channel    TEXT NOT NULL,
    chat       TEXT NOT NULL,
    reply      TEXT NOT NULL,
    parts_sent BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL
);
CREATE INDEX outbox_by_chat ON outbox (channel, chat, seq);

-- Groups that their service gave a new id. They keep the conversation and workspace of the old one.
CREATE TABLE moved_chats (
    channel TEXT NOT NULL,
    chat    TEXT NOT NULL,
    was     TEXT NOT NULL,
    PRIMARY KEY (channel, chat)
) {clustered};
