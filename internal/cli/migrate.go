package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"claw/internal/app"
	"claw/internal/config"
	"claw/internal/disk"
	"claw/internal/store"
)

type migrateCommand struct {
	URL string `arg:"" optional:"" help:"The PostgreSQL address; [storage].url unless given."`
}

func (c migrateCommand) Run(e *env) error {
	cfg, err := config.Load(e.home)
	if err != nil {
		return err
	}
	url, path := cmp.Or(c.URL, cfg.Storage.URL), filepath.Join(e.home, "claw.db")
	if url == "" {
		return errors.New("name the PostgreSQL database: claw migrate postgres://…, or set [storage].url")
	}
	if _, err := os.Stat(path); err != nil {
		return fmt.Errorf("there is nothing to copy: %w", err)
	}
	unlock, err := app.LockHome(e.home)
	if errors.Is(err, app.ErrRunning) {
		return errors.New("stop the gateway first, so that nothing changes during the copy")
	} else if err != nil {
		return err
	}
	defer unlock() //nolint:errcheck // the process ends

	from, err := store.Open(e.ctx, "", path)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := store.Open(e.ctx, url, "")
	if err != nil {
		return err
	}
	defer to.Close()

	// Files first: that can be repeated, and the database can be filled only once.
	files, err := shareFiles(cfg)
	if err != nil {
		return err
	}
	tables, err := store.Transfer(e.ctx, from, to)
	if err != nil {
		return err
	}
	var rows int64
	for _, table := range tables {
		rows += table.Rows
	}
	fmt.Printf("Copied and verified %d rows in %d tables. %s is unchanged.\n", rows, len(tables), path)
	if files > 0 {
		fmt.Printf("Copied %d files to %s.\n", files, cfg.Files())
	}
	if cfg.Storage.URL != url {
		fmt.Println("Set [storage].url to that address, and start the gateway.")
	}
	return nil
}

// shareFiles copies what belongs in [storage].files from the home, leaving alone what is there already.
func shareFiles(cfg *config.Config) (copied int, err error) {
	if cfg.Files() == cfg.Home {
		return 0, nil
	}
	if err := os.MkdirAll(cfg.Files(), 0o700); err != nil {
		return 0, err
	}
	shared, err := os.OpenRoot(cfg.Files())
	if err != nil {
		return 0, err
	}
	defer shared.Close()
	home := os.DirFS(cfg.Home)
	for _, folder := range app.SharedFolders() {
		err := fs.WalkDir(home, folder, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case errors.Is(err, fs.ErrNotExist):
				return nil
			case err != nil:
				return err
			case entry.IsDir():
				return shared.MkdirAll(path, 0o700)
			}
			if _, err := shared.Lstat(path); err == nil {
				return nil
			}
			copied++
			return copyEntry(home, shared, path, entry)
		})
		if err != nil {
			return copied, err
		}
	}
	return copied, nil
}

func copyEntry(from fs.FS, to *os.Root, path string, entry fs.DirEntry) error {
	if target, err := fs.ReadLink(from, path); err == nil {
		return to.Symlink(target, path)
	}
	info, err := entry.Info()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	content, err := from.Open(path)
	if err != nil {
		return err
	}
	defer content.Close()
	return cmp.Or(disk.Write(to, path, content), to.Chmod(path, info.Mode().Perm()))
}
