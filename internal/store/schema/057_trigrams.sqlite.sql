-- Indexes for DB.Narrow. They hold no text, only which rows have which three letters.
CREATE VIRTUAL TABLE file_trigrams USING fts5 (search, content = '', tokenize = 'trigram case_sensitive 1', detail = none, columnsize = 0);
INSERT INTO file_trigrams (rowid, search) SELECT seq, search FROM files;

CREATE TRIGGER file_added AFTER INSERT ON files BEGIN
    INSERT INTO file_trigrams (rowid, search) VALUES (new.seq, new.search);
END;
CREATE TRIGGER file_removed AFTER DELETE ON files BEGIN
    INSERT INTO file_trigrams (file_trigrams, rowid, search) VALUES ('delete', old.seq, old.search);
END;

-- Notifications are left out: each user has few, and one long text can go to many.
CREATE VIRTUAL TABLE public_trigrams USING fts5 (search, content = '', tokenize = 'trigram case_sensitive 1', detail = none, columnsize = 0);
INSERT INTO public_trigrams (rowid, search) SELECT at, search FROM activities WHERE audience = '';

CREATE TRIGGER published AFTER INSERT ON activities WHEN new.audience = '' BEGIN
    INSERT INTO public_trigrams (rowid, search) VALUES (new.at, new.search);
END;
CREATE TRIGGER retracted AFTER DELETE ON activities WHEN old.audience = '' BEGIN
    INSERT INTO public_trigrams (public_trigrams, rowid, search) VALUES ('delete', old.at, old.search);
END;
