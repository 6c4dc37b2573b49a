package store

import (
	"os"
	"path/filepath"
	"testing"
)

// After a failed sync the system may drop the pages, and recovery stops at the first one that is missing.
func TestAfterAFailedSyncNothingIsCalledDurableUntilTheWALIsEmptied(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "claw.db")
	db, err := Open(ctx, "", path)
	must(err)
	defer db.Close()
	s := db.engine.(*sqlite)
	must(s.exec("PRAGMA busy_timeout = 0", nil))
	insert := func(tx *Tx) error { return tx.Exec(`INSERT INTO received (id, at) VALUES (RANDOM(), 0)`) }

	backup, err := db.Read(ctx).query(`SELECT name FROM migrations`, nil) // a reader keeps the WAL from being emptied
	must(err)
	backup.Next()
	must(db.WriteUnsynced(ctx, insert))
	must(s.wal.Close())
	for range 2 {
		if err := db.Sync(); !Unavailable(err) {
			t.Errorf("a sync got %v", err)
		}
	}
	if err := db.Write(ctx, insert); !Unavailable(err) {
		t.Errorf("a write behind the lost pages got %v", err)
	}

	must(backup.Close())
	must(db.Sync())
	if wal, err := os.Stat(path + "-wal"); err != nil || wal.Size() > 0 {
		t.Fatalf("the WAL was not emptied: %v", err)
	}
	must(db.Write(ctx, insert))
	if n, err := One(db.Read(ctx), Column[int], `SELECT COUNT(*) FROM received`); n != 2 {
		t.Fatalf("%d rows, want 2: %v", n, err)
	}
}
