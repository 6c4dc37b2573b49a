package backup

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"claw/internal/config"
	"claw/internal/disk"
	"claw/internal/store"
)

// Names in each of the roots.
const (
	staging = ".restore"
	// ready, in the home, says that all is staged. It holds the name of the folder for what is replaced.
	ready          = ".restore-ready"
	replacedPrefix = "before-restore-"
)

// An Archive is an open backup.
type Archive struct{ *zip.ReadCloser }

// Open opens a backup. The caller closes it.
func Open(path string) (Archive, error) {
	reader, err := zip.OpenReader(path)
	if err == nil && reader.Comment != comment {
		err = errors.Join(zip.ErrFormat, reader.Close())
	}
	if errors.Is(err, zip.ErrFormat) {
		err = fmt.Errorf("%s is not a whole backup of Claw's", path)
	}
	return Archive{reader}, err
}

func settingsFiles() []string { return []string{"config.toml", config.SavedName} }

// Settings gives a home the archive's settings, where it has none of its own.
func (a Archive) Settings(home string) error {
	for _, name := range settingsFiles() {
		if _, err := os.Stat(filepath.Join(home, name)); err == nil {
			continue
		}
		content, err := fs.ReadFile(a, name)
		if err == nil {
			err = disk.WriteFile(filepath.Join(home, name), content)
		}
		if unlessGone(err) != nil {
			return err
		}
	}
	return nil
}

// Stage unpacks and checks the archive, and returns the folder that will keep what it replaces.
// On SQLite it changes nothing yet. A PostgreSQL database is replaced here, so its gateways must be stopped.
func (a Archive) Stage(ctx context.Context, cfg *config.Config) (replaced string, err error) {
	if _, missing := fs.Stat(a, postgresName); missing != nil && cfg.Storage.URL != "" {
		return "", errors.New("this backup is of SQLite, but [storage].url is set; restore it without that, then run `claw migrate`")
	} else if missing == nil && cfg.Storage.URL == "" {
		return "", errors.New("this backup is of PostgreSQL, but [storage].url is not set")
	}
	if err := Discard(cfg); err != nil {
		return "", err
	}
	replaced = filepath.Join(cfg.Home, replacedPrefix+time.Now().Format("20060102-150405.000"))
	if err := a.stage(ctx, cfg, replaced); err != nil {
		return "", errors.Join(err, Discard(cfg))
	}
	return replaced, nil
}

func (a Archive) stage(ctx context.Context, cfg *config.Config, replaced string) error {
	for _, dir := range roots(cfg) {
		if err := a.unpack(ctx, cfg, dir); err != nil {
			return err
		}
	}
	if err := prepareDatabase(ctx, cfg, replaced); err != nil {
		return err
	}
	return disk.WriteFile(filepath.Join(cfg.Home, ready), []byte(filepath.Base(replaced)))
}

func prepareDatabase(ctx context.Context, cfg *config.Config, replaced string) error {
	if cfg.Storage.URL != "" {
		if err := os.MkdirAll(replaced, 0o700); err != nil {
			return err
		}
		if err := store.DumpPostgres(ctx, cfg.Storage.URL, filepath.Join(replaced, postgresName)); err != nil {
			return err
		}
		dump := filepath.Join(cfg.Home, staging, postgresName)
		return errors.Join(store.RestorePostgres(ctx, cfg.Storage.URL, dump), os.Remove(dump))
	}
	staged := filepath.Join(cfg.Home, staging, sqliteName)
	if _, err := os.Stat(staged); err != nil {
		return errors.New("this backup holds no database")
	}
	db, err := store.Open(ctx, "", staged) // refuses a newer Claw's
	if err != nil {
		return err
	}
	return db.Close()
}

// unpack stages the entries that belong in one of the roots.
func (a Archive) unpack(ctx context.Context, cfg *config.Config, dir string) error {
	if err := os.MkdirAll(filepath.Join(dir, staging), 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(filepath.Join(dir, staging))
	if err != nil {
		return err
	}
	defer root.Close()
	for _, file := range a.File {
		top, _, _ := strings.Cut(file.Name, "/")
		place := cfg.Files()
		if slices.Contains([]string{sqliteName, postgresName, "skills"}, top) {
			place = cfg.Home
		}
		if place != dir || isLocal(top) || slices.Contains(settingsFiles(), top) {
			continue
		}
		if err := cmp.Or(context.Cause(ctx), extract(root, file)); err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	if dir == cfg.Files() { // even if it is empty, it must replace the present one
		return root.MkdirAll("workspaces", 0o700)
	}
	return nil
}

func extract(root *os.Root, file *zip.File) error {
	if file.Mode().IsDir() {
		return root.MkdirAll(file.Name, 0o700)
	}
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	if file.Mode()&fs.ModeSymlink != 0 {
		target, err := io.ReadAll(io.LimitReader(content, 4096))
		if err != nil {
			return err
		}
		return root.Symlink(string(target), file.Name)
	}
	if err := disk.Write(root, file.Name, content); err != nil {
		return err
	}
	return errors.Join(root.Chmod(file.Name, file.Mode().Perm()), root.Chtimes(file.Name, time.Time{}, file.Modified))
}

// Discard drops a restore that is staged.
func Discard(cfg *config.Config) error {
	err := unlessGone(os.Remove(filepath.Join(cfg.Home, ready)))
	for _, dir := range roots(cfg) {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, staging)))
	}
	return err
}

// Finish puts what is staged, if anything, in the place of the present data, which it keeps.
// The caller holds the home's lock. After a crash it goes on where it was.
func Finish(cfg *config.Config) error {
	replaced, err := os.ReadFile(filepath.Join(cfg.Home, ready))
	if err != nil {
		return unlessGone(err)
	}
	for _, dir := range roots(cfg) {
		if err := swap(dir, filepath.Join(dir, string(replaced))); err != nil {
			return fmt.Errorf("cannot finish the restore: %w", err)
		}
	}
	return Discard(cfg)
}

func swap(dir, replaced string) error {
	entries, err := os.ReadDir(filepath.Join(dir, staging))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(replaced, 0o700); err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		for _, old := range []string{name + "-wal", name + "-shm", name} { // SQLite would apply an old log to the new file
			if err := unlessGone(os.Rename(filepath.Join(dir, old), filepath.Join(replaced, old))); err != nil {
				return err
			}
		}
		if err := os.Rename(filepath.Join(dir, staging, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}
