// Package storetest opens throwaway databases for tests.
package storetest

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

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
	run := func(statement string) {
		admin, err := pgx.Connect(context.Background(), server)
		if err == nil {
			defer admin.Close(context.Background())
			_, err = admin.Exec(context.Background(), statement)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	name := "claw_" + strings.ToLower(rand.Text())
	run("CREATE DATABASE " + name)
	t.Cleanup(func() { run("DROP DATABASE " + name + " WITH (FORCE)") })
	address.Path = name
	return address.String()
}
