-- How the WhatsApp link stands, in at most one row. The account's keys are the companion's.
CREATE TABLE whatsapp (
	id     INTEGER PRIMARY KEY,
	record TEXT NOT NULL
);
