package backup

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"claw/internal/config"
	"claw/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newHome makes a home with a database, and with files in its workspaces.
func newHome(t *testing.T, files map[string]string) *config.Config {
	cfg := &config.Config{Home: t.TempDir()}
	db, err := store.Open(t.Context(), "", filepath.Join(cfg.Home, sqliteName))
	must(t, err)
	must(t, db.Close())
	for name, content := range files {
		path := filepath.Join(cfg.Home, "workspaces", name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return cfg
}

func wantWorkspaces(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	got, top := map[string]string{}, filepath.Join(dir, "workspaces")
	must(t, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		got[filepath.ToSlash(path[len(top)+1:])] = string(content)
		return err
	}))
	if !maps.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func stage(t *testing.T, path string, cfg *config.Config) (replaced string, err error) {
	archive, err := Open(path)
	must(t, err)
	defer archive.Close()
	return archive.Stage(t.Context(), cfg)
}

func TestARestoreBringsBackExactlyTheFilesAndKeepsWhatItReplaces(t *testing.T) {
	trees := rapid.MapOfN(rapid.StringMatching(`u[12]/(d[ é.]x/){0,2}(\.env|a\.db|a\.db-wal|x\.lock|b\.zip|config\.toml)`), rapid.String(), 1, 8)
	for seed := range 6 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			before, after := trees.Example(seed), trees.Example(seed+100)
			from, to, path := newHome(t, before), newHome(t, after), filepath.Join(t.TempDir(), "b.zip")
			if seed%2 == 1 { // the owner keeps the workspaces on another disk
				elsewhere := filepath.Join(t.TempDir(), "disk")
				must(t, os.Rename(filepath.Join(from.Home, "workspaces"), elsewhere))
				must(t, os.Symlink(elsewhere, filepath.Join(from.Home, "workspaces")))
			}
			must(t, Write(t.Context(), from, path))
			replaced, err := stage(t, path, to)
			must(t, err)
			wantWorkspaces(t, to.Home, after)
			if seed%3 == 1 { // a crash between the two renames
				must(t, os.Mkdir(replaced, 0o700))
				must(t, os.Rename(filepath.Join(to.Home, "workspaces"), filepath.Join(replaced, "workspaces")))
			}
			must(t, Finish(to))
			must(t, Finish(to))
			wantWorkspaces(t, to.Home, before)
			wantWorkspaces(t, replaced, after)
		})
	}
}

func TestAnArchiveCannotWriteOutsideTheHome(t *testing.T) {
	outside, path := t.TempDir(), filepath.Join(t.TempDir(), "b.zip")
	file, err := os.Create(path)
	must(t, err)
	w, link := zip.NewWriter(file), &zip.FileHeader{Name: "workspaces"}
	link.SetMode(fs.ModeSymlink)
	entry, err := w.CreateHeader(link)
	must(t, err)
	fmt.Fprint(entry, outside)
	_, err = w.Create("workspaces/planted")
	must(t, err)
	must(t, w.SetComment(comment))
	must(t, w.Close())
	must(t, file.Close())

	cfg := newHome(t, nil)
	_, err = stage(t, path, cfg)
	_, notStaged := os.Stat(filepath.Join(cfg.Home, ready))
	if planted, _ := os.ReadDir(outside); err == nil || len(planted) > 0 || notStaged == nil {
		t.Fatalf("error %v, planted %v", err, planted)
	}
}
