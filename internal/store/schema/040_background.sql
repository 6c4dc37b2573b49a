-- Every background run.
CREATE TABLE tasks (
    id         {serial},
    user_id    TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    parent_id  BIGINT NOT NULL, -- 0 for none
    nested     BOOLEAN NOT NULL,
    action     TEXT NOT NULL,
    source_id  BIGINT NOT NULL, -- its schedule or subscription, or 0
    status     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    started_at BIGINT NOT NULL DEFAULT 0,
    ended_at   BIGINT NOT NULL DEFAULT 0,
    cost       BIGINT NOT NULL DEFAULT 0,
    tokens     BIGINT NOT NULL DEFAULT 0,
    reported   BOOLEAN NOT NULL DEFAULT FALSE, -- the user was told of its failure
    failure    TEXT NOT NULL DEFAULT '',
    title      TEXT NOT NULL,
    delivery   TEXT NOT NULL, -- where its result goes, as JSON
    error      TEXT NOT NULL DEFAULT '',
    result     TEXT NOT NULL DEFAULT ''
);
CREATE INDEX tasks_by_group ON tasks (user_id, nested, status, action, created_at, id);
CREATE INDEX tasks_by_parent ON tasks (parent_id) WHERE parent_id <> 0;
CREATE INDEX tasks_reported ON tasks (user_id, ended_at) WHERE reported;
CREATE INDEX tasks_by_age ON tasks (created_at);

CREATE TABLE schedules (
    id         {serial},
    user_id    TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    state      TEXT NOT NULL, -- waiting, running or paused
    next_at    BIGINT NOT NULL,
    last_at    BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    failures   BIGINT NOT NULL DEFAULT 0, -- in a row
    alert      BOOLEAN NOT NULL,
    rule       TEXT NOT NULL,
    last_error TEXT NOT NULL DEFAULT '',
    origin     TEXT NOT NULL,
    prompt     TEXT NOT NULL
);
CREATE INDEX schedules_by_user ON schedules (user_id, id);
CREATE INDEX schedules_by_time ON schedules (state, next_at, user_id);

CREATE TABLE heartbeats (
    user_id  TEXT PRIMARY KEY REFERENCES users ON DELETE CASCADE,
    last_at  BIGINT NOT NULL,
    failures BIGINT NOT NULL DEFAULT 0, -- in a row
    said     TEXT NOT NULL DEFAULT ''   -- what the last check reported
);

CREATE TABLE hass_subscriptions (
    id       {serial},
    user_id  TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    fired_at BIGINT NOT NULL DEFAULT 0,
    terms    TEXT NOT NULL -- what it watches and what it does, as JSON
);
