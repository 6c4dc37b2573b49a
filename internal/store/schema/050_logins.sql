-- Logins that wait for a yes from a paired chat.
CREATE TABLE logins (
    hash       TEXT PRIMARY KEY, -- of the secret that fetches the tokens
    code       TEXT NOT NULL UNIQUE,
    client     TEXT NOT NULL,
    address    TEXT NOT NULL,
    user_id    TEXT REFERENCES users ON DELETE CASCADE, -- who sent the code
    confirmed  BOOLEAN NOT NULL DEFAULT FALSE,
    expires_at BIGINT NOT NULL
) {clustered};
