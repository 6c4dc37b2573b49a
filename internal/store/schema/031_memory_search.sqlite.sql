CREATE VIRTUAL TABLE memory_search USING fts5 (
    tokens, content = memory_chunks, content_rowid = id, tokenize = ascii, detail = none, columnsize = 0
);
-- Without this, a deletion only adds a mark, and the old entries stay in the file.
INSERT INTO memory_search (memory_search, rank) VALUES ('secure-delete', 1);

CREATE TRIGGER memory_chunk_added AFTER INSERT ON memory_chunks BEGIN
    INSERT INTO memory_search (rowid, tokens) VALUES (new.id, new.tokens);
END;
CREATE TRIGGER memory_chunk_removed AFTER DELETE ON memory_chunks BEGIN
    INSERT INTO memory_search (memory_search, rowid, tokens) VALUES ('delete', old.id, old.tokens);
END;
