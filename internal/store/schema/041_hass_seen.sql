-- The states that a subscription has taken in, as JSON. What differs from them at the next connection is reported late.
ALTER TABLE hass_subscriptions ADD COLUMN seen TEXT NOT NULL DEFAULT '{}';
