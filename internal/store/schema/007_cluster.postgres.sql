-- The gateways that share this database. One that stops renewing its row loses it, and its leases with it.
CREATE TABLE gateways (
    id         TEXT PRIMARY KEY,
    process    TEXT NOT NULL, -- the application_name of its connections
    expires_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE leases (
    name    TEXT PRIMARY KEY,
    gateway TEXT NOT NULL REFERENCES gateways ON DELETE CASCADE
);

-- fence fails a transaction whose lease is gone, and otherwise keeps the lease from going until it ends.
CREATE FUNCTION fence(lease TEXT, holder TEXT) RETURNS VOID LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM leases WHERE name = lease AND gateway = holder FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'lease lost' USING ERRCODE = 'CL001';
    END IF;
END $$;
