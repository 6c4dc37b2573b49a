// Package backup writes a gateway's database and files to one zip archive, and brings them back.
//
// A restore has two steps, so that a running gateway need stop only for the
// second and a crash loses nothing: Stage unpacks the archive beside the
// present data, and Finish swaps the two by renaming.
package backup

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"claw/internal/config"
	"claw/internal/disk"
	"claw/internal/protocol"
	"claw/internal/store"
)

// Names in the archive, which is the home and the folder of files laid over each other.
const (
	sqliteName   = "claw.db"
	postgresName = "claw.pgdump"
	comment      = "Claw backup, format 1"
)

// isLocal reports whether an entry at the top of the home belongs to this computer or this run, and not to the gateway's data.
func isLocal(name string) bool {
	return slices.Contains([]string{protocol.BeaconFile, "credentials.json", "sessions.json"}, name) ||
		slices.Contains([]string{".lock", ".log", ".zip"}, path.Ext(strings.TrimSuffix(name, ".1"))) ||
		strings.HasPrefix(name, ".") || strings.HasPrefix(name, replacedPrefix)
}

// roots are the folders that hold a gateway's data.
func roots(cfg *config.Config) []string { return slices.Compact([]string{cfg.Files(), cfg.Home}) }

// Write makes an archive at a path, whole or not at all, while the gateway may run.
func Write(ctx context.Context, cfg *config.Config, to string) error {
	if _, err := os.Stat(filepath.Join(cfg.Home, sqliteName)); err != nil && cfg.Storage.URL == "" {
		return fmt.Errorf("no gateway has run on %s, so there is nothing to back up", cfg.Home)
	}
	scratch, err := os.MkdirTemp(cfg.Home, ".backup-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	folder, err := os.OpenRoot(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer folder.Close()

	content, pipe := io.Pipe()
	defer content.Close()
	w := &writer{zip: zip.NewWriter(pipe), snapshot: filepath.Join(scratch, "snapshot"), seen: map[string]bool{}}
	go func() { pipe.CloseWithError(w.write(ctx, cfg)) }()
	return disk.Write(folder, filepath.Base(to), content)
}

type writer struct {
	zip      *zip.Writer
	snapshot string
	seen     map[string]bool // entries at the top
}

// write takes the database first, so that every file which it names is there, unless deleted since.
func (w *writer) write(ctx context.Context, cfg *config.Config) error {
	name, take, source := sqliteName, store.SnapshotSQLite, filepath.Join(cfg.Home, sqliteName)
	if cfg.Storage.URL != "" {
		name, take, source = postgresName, store.DumpPostgres, cfg.Storage.URL
	}
	if err := w.addSnapshot(ctx, name, take, source); err != nil {
		return err
	}
	w.seen[sqliteName] = true
	for _, dir := range roots(cfg) {
		if err := w.addRoot(ctx, dir); err != nil {
			return err
		}
	}
	return errors.Join(w.zip.SetComment(comment), w.zip.Close())
}

// addSnapshot adds the copy that take makes of a database.
func (w *writer) addSnapshot(ctx context.Context, name string, take func(ctx context.Context, source, to string) error, source string) error {
	if err := take(ctx, source, w.snapshot); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	file, err := os.Open(w.snapshot)
	if err != nil {
		return err
	}
	header := &zip.FileHeader{Name: name}
	header.SetMode(0o600)
	return errors.Join(w.add(header, file), file.Close(), os.Remove(w.snapshot))
}

func (w *writer) add(header *zip.FileHeader, content io.Reader) error {
	header.Method = zip.Deflate
	entry, err := w.zip.CreateHeader(header)
	if err == nil {
		_, err = io.Copy(entry, content)
	}
	return err
}

func (w *writer) addRoot(ctx context.Context, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return unlessGone(err)
	}
	for _, entry := range entries {
		name := entry.Name()
		if isLocal(name) || w.seen[name] {
			continue
		}
		w.seen[name] = true
		if err := unlessGone(w.addTree(ctx, filepath.Join(dir, name))); err != nil {
			return err
		}
	}
	return nil
}

// addTree follows a link only at the top, where it is the owner's: to another disk, or to their dotfiles.
func (w *writer) addTree(ctx context.Context, top string) error {
	target, err := filepath.EvalSymlinks(top)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(filepath.Dir(target))
	if err != nil {
		return err
	}
	defer root.Close()
	return filepath.WalkDir(target, func(file string, _ fs.DirEntry, err error) error {
		if err == nil {
			below := strings.TrimPrefix(file, target)
			err = w.addEntry(ctx, root, filepath.Base(target)+below, filepath.Base(top)+filepath.ToSlash(below))
		}
		return errors.Join(context.Cause(ctx), unlessGone(err))
	})
}

// unlessGone lets a file be deleted while the backup runs.
func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func makeReadable(root *os.Root, name string, info fs.FileInfo) error {
	needed := fs.FileMode(0o400)
	if info.IsDir() {
		needed = 0o500
	}
	if info.Mode()&needed == needed {
		return nil
	}
	return root.Chmod(name, info.Mode().Perm()|needed)
}

func (w *writer) addEntry(ctx context.Context, root *os.Root, local, name string) error {
	info, err := root.Lstat(local)
	if err != nil {
		return err
	}
	header := &zip.FileHeader{Name: name, Modified: info.ModTime()}
	header.SetMode(info.Mode())
	own := !strings.HasPrefix(name, "workspaces/") && !strings.HasPrefix(name, "skills/")
	if !own { // or one member's chmod would stop everyone's backups
		if err := makeReadable(root, local, info); err != nil {
			return err
		}
	}
	switch {
	case info.IsDir():
		header.Name += "/"
		return w.add(header, strings.NewReader(""))
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := root.Readlink(local)
		if err != nil {
			return err
		}
		return w.add(header, strings.NewReader(target))
	case !info.Mode().IsRegular(), own && strings.HasPrefix(path.Ext(name), ".db-"): // a snapshot needs no -wal or -shm
		return nil
	case own && path.Ext(name) == ".db": // a companion's
		return w.addSnapshot(ctx, name, store.SnapshotSQLite, filepath.Join(root.Name(), local))
	}
	file, err := root.Open(local)
	if err != nil {
		return err
	}
	defer file.Close()
	return w.add(header, io.LimitReader(file, info.Size())) // it may be growing, or be this very archive
}
