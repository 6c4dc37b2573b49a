-- Money is in billionths of a US dollar. A day is YYYY-MM-DD in the gateway's time zone.
CREATE TABLE spend (
    user_id     TEXT NOT NULL,
    day         TEXT NOT NULL,
    model       TEXT NOT NULL,
    purpose     TEXT NOT NULL,
    background  BOOLEAN NOT NULL,
    calls       BIGINT NOT NULL,
    input       BIGINT NOT NULL,
    cache_read  BIGINT NOT NULL,
    cache_write BIGINT NOT NULL,
    output      BIGINT NOT NULL,
    cost        BIGINT NOT NULL,
    from_grant  BIGINT NOT NULL, -- the part of cost that the day's allowance did not cover
    PRIMARY KEY (user_id, day, model, purpose, background)
) {clustered};

-- The gateway's total, in parts, so that users' settlements do not all wait for one row.
CREATE TABLE spend_totals (
    day  TEXT NOT NULL,
    part BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    PRIMARY KEY (day, part)
) {clustered};

CREATE TABLE grants (
    user_id TEXT PRIMARY KEY REFERENCES users ON DELETE CASCADE,
    balance BIGINT NOT NULL
) {clustered};

-- Model calls in flight, each with the most that it can cost.
CREATE TABLE reservations (
    id         TEXT PRIMARY KEY,
    gateway    TEXT NOT NULL,
    user_id    TEXT NOT NULL,
    background BOOLEAN NOT NULL,
    worst      BIGINT NOT NULL,
    charge     TEXT NOT NULL -- what to settle if its gateway dies, as JSON
) {clustered};
