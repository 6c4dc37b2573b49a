CREATE TABLE roles (
    id           TEXT PRIMARY KEY,
    user_id      TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    name         TEXT NOT NULL,
    instructions TEXT NOT NULL,
    model        TEXT NOT NULL,
    published    BOOLEAN NOT NULL,
    created_at   BIGINT NOT NULL,
    UNIQUE (user_id, name)
);
CREATE INDEX roles_published ON roles (published, created_at);

-- A follower keeps the instructions that they followed, so that a publisher cannot steer their agent later.
CREATE TABLE follows (
    user_id      TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    role_id      TEXT NOT NULL REFERENCES roles ON DELETE CASCADE,
    instructions TEXT NOT NULL,
    PRIMARY KEY (user_id, role_id)
);
CREATE INDEX follows_by_role ON follows (role_id);
