package memory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"claw/internal/disk"
	"claw/internal/document"
	"claw/internal/store"
	"claw/internal/text"
)

// A file is a workspace file as the index last saw it.
type file struct {
	id                   int64
	path, stamp, problem string
}

func readFiles(r store.Reader, space string) ([]file, error) {
	return store.All(r, func(f *file) []any { return []any{&f.id, &f.path, &f.stamp, &f.problem} },
		`SELECT id, path, stamp, problem FROM memory_files WHERE space = $1 ORDER BY path`, space)
}

// kindOf says what a workspace's file is to memory, or "" if nothing.
func kindOf(name string) Kind {
	folder, _, _ := strings.Cut(name, "/")
	switch extension := strings.ToLower(path.Ext(name)); {
	case strings.EqualFold(name, "MEMORY.md"), isNotesFolder(folder) && slices.Contains([]string{".md", ".markdown", ".txt"}, extension):
		return Note
	case isDocumentFolder(folder) && slices.Contains([]string{"", ".txt", ".text", ".log", ".md", ".markdown", ".html", ".htm", ".csv", ".tsv", ".json", ".pdf"}, extension):
		return Document
	}
	return ""
}

func isNotesFolder(name string) bool { return strings.EqualFold(name, "memory") }

func isDocumentFolder(name string) bool { return name == "uploads" || name == "received" }

// scan lists the files of a workspace that belong in the index. It follows no link.
func (m *Memory) scan(space string) (map[string]fs.FileInfo, error) {
	root, err := os.OpenRoot(m.Spaces.Dir(space))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer root.Close()
	found := map[string]fs.FileInfo{}
	return found, fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." { // what cannot be listed is not searched
			return nil
		}
		hidden := strings.HasPrefix(entry.Name(), ".") || text.Clean(name) != name
		top, _, _ := strings.Cut(name, "/")
		searched := isNotesFolder(top) || isDocumentFolder(top)
		if entry.IsDir() && (hidden || !searched) {
			return fs.SkipDir
		}
		if entry.Type().IsRegular() && !hidden && kindOf(name) != "" {
			if info, err := entry.Info(); err == nil {
				found[name] = info
			}
		}
		return nil
	})
}

func stampOf(info fs.FileInfo) string { return fmt.Sprint(info.Size(), " ", info.ModTime().UnixNano()) }

// indexFiles follows what has been added to a workspace, changed and deleted.
func (m *Memory) indexFiles(ctx context.Context, space string) error {
	known, err := readFiles(m.DB.Read(ctx), space)
	if err != nil {
		return err
	}
	found, err := m.scan(space)
	if err != nil {
		return err
	}
	for _, f := range known {
		switch info, ok := found[f.path]; {
		case !ok:
			if err := m.dropFile(ctx, space, f); err != nil {
				return err
			}
		case stampOf(info) == f.stamp:
			delete(found, f.path)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if err := m.indexFile(ctx, space, name, found[name]); err != nil {
			return err
		}
	}
	return nil
}

// change marks a file as not wholly indexed, and then runs fn while no other gateway changes it.
func (m *Memory) change(ctx context.Context, space, name string, fn func(*store.Tx) error) error {
	return m.DB.Write(ctx, locked(space, func(tx *store.Tx) error {
		// Unlike Exec, Change waits for the database, and so for the lock.
		if _, err := tx.Change(`UPDATE memory_files SET stamp = '' WHERE space = $1 AND path = $2`, space, name); err != nil {
			return err
		}
		return fn(tx)
	}))
}

// isAt reports whether a file is still the version with that stamp.
func (m *Memory) isAt(space string, f file) bool {
	info, err := os.Lstat(filepath.Join(m.Spaces.Dir(space), f.path))
	return err == nil && stampOf(info) == f.stamp
}

func (m *Memory) dropFile(ctx context.Context, space string, f file) error {
	if _, err := m.prune(ctx, space, f, nil); err != nil {
		return err
	}
	_, err := m.DB.Exec(ctx, `DELETE FROM memory_files WHERE id = $1`, f.id)
	return err
}

// indexFile touches only the chunks that differ, so the others keep their ids and their vectors.
func (m *Memory) indexFile(ctx context.Context, space, name string, info fs.FileInfo) error {
	var id int64
	err := m.DB.Write(ctx, locked(space, func(tx *store.Tx) (err error) {
		id, err = store.One(tx, store.Column[int64], `INSERT INTO memory_files (space, user_id, path, stamp, problem)
			VALUES ($1, (SELECT id FROM users WHERE id = $1), $2, '', '') ON CONFLICT (space, path) DO UPDATE SET stamp = '' RETURNING id`, space, name)
		return err
	}))
	if err != nil {
		return err
	}
	disk.Settle(info)
	var problem string
	chunks, err := m.readChunks(ctx, space, Chunk{Kind: kindOf(name), Source: name, At: info.ModTime()})
	if err != nil {
		problem = text.Line(text.Clean(strings.TrimPrefix(err.Error(), name+": ")), 200)
	}
	missing, err := m.prune(ctx, space, file{id: id, path: name, stamp: stampOf(info)}, chunks)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(missing, batchSize) {
		var drafts []draft
		for _, c := range batch {
			drafts = append(drafts, c.draft(space, id))
		}
		if err := m.add(ctx, space, drafts); err != nil {
			return err
		}
	}
	_, err = m.DB.Exec(ctx, `UPDATE memory_files SET stamp = $2, problem = $3 WHERE id = $1`, id, stampOf(info), problem)
	return err
}

// readChunks cuts up the file that c names. A document's first chunk is also found by the file's name.
func (m *Memory) readChunks(ctx context.Context, space string, c Chunk) (chunks []Chunk, err error) {
	if c.Kind == Note {
		content, err := m.readNotes(space, c.Source)
		for _, n := range notesOf(content) {
			chunks = append(chunks, n.chunks(c)...)
		}
		return chunks, err
	}
	data, err := m.Spaces.Read(space, c.Source, document.MaxSize)
	if err != nil {
		return nil, err
	}
	content, err := document.Text(ctx, data, "", c.Source)
	c.Label = strings.TrimSuffix(path.Base(c.Source), path.Ext(c.Source))
	for _, passage := range passages(content) {
		c.Text = passage
		chunks, c.Label = append(chunks, c), ""
	}
	return chunks, err
}

// prune removes a file's chunks that are not among those wanted, and returns the wanted ones that it lacks.
func (m *Memory) prune(ctx context.Context, space string, f file, wanted []Chunk) (missing []Chunk, err error) {
	stored, err := store.All(m.DB.Read(ctx), store.Column[string], `SELECT digest FROM memory_chunks WHERE file = $1 ORDER BY id`, f.id)
	if err != nil {
		return nil, err
	}
	unwanted := map[string]bool{}
	for _, digest := range stored {
		unwanted[digest] = true
	}
	for _, c := range wanted {
		digest := c.digest()
		if _, ok := unwanted[digest]; !ok {
			missing = append(missing, c)
		}
		unwanted[digest] = false
	}
	stored = slices.DeleteFunc(stored, func(digest string) bool { return !unwanted[digest] })
	for batch := range slices.Chunk(stored, batchSize) {
		err := m.change(ctx, space, f.path, func(tx *store.Tx) error {
			if len(wanted) > 0 && !m.isAt(space, f) { // another gateway may have indexed the newer version
				return nil
			}
			for _, digest := range batch {
				if err := tx.Exec(`DELETE FROM memory_chunks WHERE file = $1 AND digest = $2`, f.id, digest); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	if len(stored) > 0 {
		err = m.DB.Scrub(ctx)
	}
	return missing, err
}
