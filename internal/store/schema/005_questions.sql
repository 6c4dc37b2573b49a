-- Questions that a running turn waits on.
CREATE TABLE questions (
    id      {serial},
    gateway TEXT NOT NULL,
    user_id TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    text    TEXT NOT NULL,
    options TEXT NOT NULL
);
