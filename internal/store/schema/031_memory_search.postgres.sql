ALTER TABLE memory_chunks ADD COLUMN search TSVECTOR
    GENERATED ALWAYS AS (array_to_tsvector(string_to_array(tokens, ' '))) STORED;
-- With fastupdate, every search would read through what all users have added lately.
CREATE INDEX memory_search ON memory_chunks USING GIN (search) WITH (fastupdate = off);

CREATE INDEX log_by_space ON log (space, id);
