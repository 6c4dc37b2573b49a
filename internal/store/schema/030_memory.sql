-- The messages that `forget` has taken out of memory.
CREATE TABLE memory_forgotten (
    entry BIGINT PRIMARY KEY REFERENCES log ON DELETE CASCADE
);

-- The other tables are an index: when they are empty, they are filled again from the log and the workspaces.

CREATE TABLE memory_files (
    id      {serial},
    space   TEXT NOT NULL,
    user_id TEXT REFERENCES users ON DELETE CASCADE, -- none for a group's
    path    TEXT NOT NULL,
    stamp   TEXT NOT NULL, -- size and time of the version that is wholly indexed
    problem TEXT NOT NULL, -- why that version could not be read
    UNIQUE (space, path)
);

-- A chunk is a passage of a message or of a file. It is never updated.
CREATE TABLE memory_chunks (
    id     {serial},
    space  TEXT NOT NULL,
    kind   TEXT NOT NULL,   -- user, assistant, note or document
    source TEXT NOT NULL,   -- the conversation or the path
    entry  BIGINT REFERENCES log ON DELETE CASCADE,
    file   BIGINT REFERENCES memory_files ON DELETE CASCADE,
    digest TEXT NOT NULL,
    label  TEXT NOT NULL,   -- a message's speaker, or the heading above a note
    traits BIGINT NOT NULL,
    size   BIGINT NOT NULL, -- of the text, in bytes
    at     BIGINT NOT NULL,
    text   TEXT NOT NULL,
    tokens TEXT NOT NULL    -- what the full-text index holds, separated by spaces
);
CREATE INDEX memory_chunks_by_space ON memory_chunks (space, id);
CREATE UNIQUE INDEX memory_chunks_by_entry ON memory_chunks (entry, digest) WHERE entry IS NOT NULL;
CREATE UNIQUE INDEX memory_chunks_by_file ON memory_chunks (file, digest) WHERE file IS NOT NULL;

CREATE TABLE memory_vectors (
    id     {serial},
    chunk  BIGINT NOT NULL UNIQUE REFERENCES memory_chunks ON DELETE CASCADE,
    space  TEXT NOT NULL,
    model  TEXT NOT NULL,
    stale  BOOLEAN NOT NULL, -- to be made again; it serves until then
    vector {blob} NOT NULL   -- a signed byte for each dimension
);
CREATE INDEX memory_vectors_by_space ON memory_vectors (space, id);
