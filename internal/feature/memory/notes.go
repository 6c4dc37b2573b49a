package memory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode/utf8"

	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/text"
)

const (
	// notesFile is where Save writes.
	notesFile    = "memory/notes.md"
	maxNote      = 16 << 10
	maxNotesFile = 4 << 20
)

// Notes lists a space's notes, newest first.
func (m *Memory) Notes(ctx context.Context, space string) (notes []Chunk, err error) {
	err = m.current(ctx, space, func(*catalog) error {
		notes, err = store.All(m.DB.Read(ctx), chunkFields,
			selectChunks+`WHERE file IN (SELECT id FROM memory_files WHERE space = $1) AND kind = 'note' ORDER BY id DESC`, space)
		return err
	})
	return notes, err
}

// Save adds a note to a user's own memory, unless it is there already, and returns its first chunk.
func (m *Memory) Save(ctx context.Context, userID, content string) (Chunk, error) {
	user, err := m.Directory.User(ctx, userID)
	if err != nil {
		return Chunk{}, err
	}
	return m.saveIn(ctx, userID, user, content)
}

// saveIn is Save for any space in which the user speaks.
func (m *Memory) saveIn(ctx context.Context, space string, user chat.User, typed string) (Chunk, error) {
	content, err := listItem(typed)
	if err != nil {
		return Chunk{}, err
	}
	line := "- " + content + "\n"
	noRoom := m.Spaces.CheckRoom(user, space, int64(len(line))) // measured before the edit, which holds up other writes
	add := func(file string) (string, error) {
		switch {
		case slices.ContainsFunc(notesOf(file), func(n note) bool { return n.text == content }):
			return file, nil
		case len(file)+len(line) >= maxNotesFile:
			return "", fmt.Errorf("%s is full (%d MiB); move some of it to another file in memory/", notesFile, maxNotesFile>>20)
		case file != "" && !strings.HasSuffix(file, "\n"):
			file += "\n"
		}
		return file + line, noRoom
	}
	if err := m.current(ctx, space, func(*catalog) error { return m.editNotes(ctx, space, notesFile, add) }); err != nil {
		return Chunk{}, err
	}
	return store.One(m.DB.Read(ctx), chunkFields, selectChunks+`WHERE file = (SELECT id FROM memory_files WHERE space = $1 AND path = $2) AND text = $3 LIMIT 1`,
		space, notesFile, passages(content)[0])
}

// listItem makes a note the text of one item of a Markdown list.
func listItem(typed string) (string, error) {
	content := strings.TrimSpace(text.Printable(text.Clean(typed)))
	if content == "" {
		return "", errors.New("the note is empty")
	} else if len(content) > maxNote {
		return "", fmt.Errorf("a note holds at most %d KiB; write longer text to a file in memory/", maxNote>>10)
	}
	content, _ = cutBullet(content)
	return strings.ReplaceAll(strings.TrimSpace(content), "\n", "\n  "), nil
}

// Forget deletes the note that a chunk is of from its file, or keeps its message out of memory for good. It returns the chunk.
func (m *Memory) Forget(ctx context.Context, space string, id int64) (gone Chunk, err error) {
	err = m.current(ctx, space, func(*catalog) error {
		gone, err = store.One(m.DB.Read(ctx), chunkFields, selectChunks+`WHERE id = $1 AND space = $2`, id, space)
		switch {
		case err != nil:
			return fmt.Errorf("memory %d: %w", id, err)
		case gone.Kind == Document:
			return fmt.Errorf("memory %d is part of %s: delete or edit that file", id, gone.Source)
		case gone.Kind == Note:
			return m.editNotes(ctx, space, gone.Source, func(file string) (string, error) { return without(file, gone), nil })
		}
		return m.forgetMessage(ctx, space, gone.Entry)
	})
	return gone, err
}

func (m *Memory) forgetMessage(ctx context.Context, space string, entry int64) error {
	err := m.DB.Write(ctx, locked(space, func(tx *store.Tx) error {
		if err := tx.Exec(`INSERT INTO memory_forgotten (entry) SELECT id FROM log WHERE id = $1 ON CONFLICT DO NOTHING`, entry); err != nil {
			return err
		}
		return tx.Exec(`DELETE FROM memory_chunks WHERE entry = $1`, entry)
	}))
	if err != nil {
		return err
	}
	return m.DB.Scrub(ctx)
}

// without is a file less the notes that hold a chunk.
func without(file string, gone Chunk) string {
	for _, n := range slices.Backward(notesOf(file)) {
		if slices.Contains(n.chunks(gone), gone) {
			file = file[:n.start] + file[n.end:]
		}
	}
	return file
}

// chunks cuts up a note. like gives them their other fields.
func (n note) chunks(like Chunk) (all []Chunk) {
	for _, passage := range passages(n.text) {
		like.Label, like.Text = text.Head(n.heading, 200), passage
		all = append(all, like)
	}
	return all
}

func (m *Memory) readNotes(space, name string) (string, error) {
	data, err := m.Spaces.Read(space, name, maxNotesFile)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	content := text.Decode(data)
	if !utf8.Valid(data) && strings.ContainsRune(content, utf8.RuneError) { // an edit would lose those letters for good
		return "", fmt.Errorf("%s: it is not in UTF-8; save it as that", name)
	}
	return text.Clean(content), err
}

// editNotes rewrites a file and indexes it. A second run of edit must change nothing more.
func (m *Memory) editNotes(ctx context.Context, space, name string, edit func(file string) (string, error)) error {
	err := m.change(ctx, space, name, func(*store.Tx) error {
		file, err := m.readNotes(space, name)
		if err == nil {
			file, err = edit(file)
		}
		if err == nil {
			err = m.Spaces.Write(space, name, strings.NewReader(file))
		}
		return err
	})
	if err != nil {
		return err
	}
	return m.indexFiles(ctx, space)
}
