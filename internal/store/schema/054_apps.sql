-- Folders of a workspace that are served as static sites. The id is the secret part of the address.
CREATE TABLE apps (
    id      TEXT PRIMARY KEY,
    user_id TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    path    TEXT NOT NULL,
    UNIQUE (user_id, path)
) {clustered};
