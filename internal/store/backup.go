package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
)

// SnapshotSQLite copies a database as it is at one moment, while others may write to it.
func SnapshotSQLite(ctx context.Context, path, to string) error {
	db, err := sql.Open("sqlite", sqliteName(path)+"&mode=rw")
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `VACUUM INTO $1`, to)
	return errors.Join(err, db.Close())
}

// DumpPostgres is SnapshotSQLite for PostgreSQL. It needs pg_dump.
func DumpPostgres(ctx context.Context, address, to string) error {
	return postgresTool(ctx, "pg_dump", address, "--format=custom", "--compress=0", "--file="+to)
}

// RestorePostgres replaces Claw's tables with those of a dump, all or none. It needs pg_restore.
func RestorePostgres(ctx context.Context, address, from string) error {
	return postgresTool(ctx, "pg_restore", address, "--clean", "--if-exists", "--no-owner", "--no-privileges", "--single-transaction", from)
}

func postgresTool(ctx context.Context, program, address string, args ...string) error {
	database, err := url.Parse(address)
	if err != nil {
		return errors.New("[storage].url is not a URL")
	}
	environment := os.Environ()
	if password, ok := database.User.Password(); ok { // anyone can read a command line
		environment, database.User = append(environment, "PGPASSWORD="+password), url.User(database.User.Username())
	}
	cmd := exec.CommandContext(ctx, program, append([]string{"--no-password", "--dbname=" + database.String()}, args...)...)
	cmd.Env = environment
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w %s", program, err, strings.TrimSpace(string(output)))
	}
	return nil
}
