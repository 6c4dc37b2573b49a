// Package storetest opens throwaway databases for tests.
package storetest

import (
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"claw/internal/store"
)

// Open returns a new SQLite database.
func Open(t testing.TB) *store.DB { return OpenURL(t, "") }

// OpenURL opens the database at a PostgresURL, or a new SQLite one for "".
func OpenURL(t testing.TB, url string) *store.DB {
	t.Helper()
	db, err := store.Open(t.Context(), url, filepath.Join(t.TempDir(), "claw.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Both runs a test on a new database of each kind.
func Both(t *testing.T, test func(t *testing.T, db *store.DB)) {
	t.Run("sqlite", func(t *testing.T) { test(t, Open(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, OpenURL(t, PostgresURL(t))) })
}

// PostgresURL makes an empty database on the server that CLAW_TEST_POSTGRES names.
// Without one it skips the test, except in CI.
func PostgresURL(t testing.TB) string {
	t.Helper()
	server := os.Getenv("CLAW_TEST_POSTGRES")
	if server == "" {
		if os.Getenv("CI") != "" {
			t.Fatal("CLAW_TEST_POSTGRES is not set")
		}
		t.Skip("set CLAW_TEST_POSTGRES to test on PostgreSQL")
	}
	address, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	admin, err := sql.Open("pgx", server)
	if err != nil {
		t.Fatal(err)
	}
	admin.SetMaxIdleConns(0)
	name := "claw_" + strings.ToLower(rand.Text())
	if _, err := admin.Exec("CREATE DATABASE " + name); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _, err := admin.Exec("DROP DATABASE " + name + " WITH (FORCE)"); err != nil {
			t.Error(err)
		}
		_ = admin.Close()
	})
	address.Path = name
	return address.String()
}
