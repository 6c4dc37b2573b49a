-- Shown only in the question to the user, whose yes must repeat it.
ALTER TABLE logins ADD COLUMN pin TEXT NOT NULL DEFAULT '';
