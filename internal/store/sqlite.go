package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	driver "modernc.org/sqlite"
)

// sqlite has one writing connection, and a pool of readers.
type sqlite struct {
	readers, writers *sql.DB
	queries          sync.Map // text → *sql.Stmt on readers
	run              string

	queue   sync.Mutex
	waiting []*request

	debt syncDebt
	wal  *os.File    // SQLite keeps no lock on this file, so closing it takes none away
	torn atomic.Bool // a sync of it has failed; see mend

	writer     sync.Mutex // guards the rest
	conn       *sql.Conn
	statements map[string]*sql.Stmt
	syncing    bool
}

// A short WAL is soon written over, and syncing that is quicker than syncing a growing file.
const writerPragmas = "&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)" +
	"&_pragma=foreign_keys(1)&_pragma=secure_delete(1)&_pragma=temp_store(MEMORY)&_pragma=wal_autocheckpoint(500)"

func sqliteName(path string) string {
	return "file:" + (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath() + "?_pragma=busy_timeout(10000)"
}

func (db *DB) openSQLite(ctx context.Context, path string) (err error) {
	// SQLite would make the file readable by everyone.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	}
	_, _ = driver.Fdatasync(true) // as durable as fsync and quicker, where the system has it
	s := &sqlite{run: rand.Text(), statements: map[string]*sql.Stmt{}, syncing: true}
	if s.writers, err = sql.Open("sqlite", sqliteName(path)+writerPragmas); err != nil {
		return err
	}
	if s.readers, err = sql.Open("sqlite", sqliteName(path)+"&_pragma=query_only(1)"); err != nil {
		return errors.Join(err, s.writers.Close())
	}
	s.readers.SetMaxOpenConns(max(4, runtime.GOMAXPROCS(0)))
	s.readers.SetMaxIdleConns(max(4, runtime.GOMAXPROCS(0)))
	if s.conn, err = s.writers.Conn(ctx); err != nil {
		return errors.Join(fmt.Errorf("%s: %w", path, err), s.readers.Close(), s.writers.Close())
	}
	db.engine = s
	if err = db.migrate(ctx); err == nil {
		err = s.openWAL(ctx)
	}
	if err != nil {
		_ = db.Close()
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (s *sqlite) openWAL(ctx context.Context) (err error) {
	var path string // with its links followed, as SQLite has
	if err = s.conn.QueryRowContext(ctx, `PRAGMA database_list`).Scan(new(int), new(string), &path); err == nil {
		s.wal, err = os.OpenFile(path+"-wal", os.O_RDWR, 0)
	}
	return err
}

func (*sqlite) dialect() dialect {
	return dialect{name: "sqlite", serial: "INTEGER PRIMARY KEY AUTOINCREMENT", blob: "BLOB", clustered: "WITHOUT ROWID"}
}

func (s *sqlite) prepare(query string) (*sql.Stmt, error) {
	if statement := s.statements[query]; statement != nil {
		return statement, nil
	}
	statement, err := s.conn.PrepareContext(context.Background(), query)
	if err == nil {
		s.statements[query] = statement
	}
	return statement, err
}

func (s *sqlite) exec(query string, args []any) error {
	_, err := s.change(query, args)
	return err
}

func (s *sqlite) change(query string, args []any) (int64, error) {
	statement, err := s.prepare(query)
	if err != nil {
		return 0, err
	}
	result, err := statement.ExecContext(context.Background(), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (s *sqlite) read(ctx context.Context, query string, args []any) (rows, error) {
	kept, ok := s.queries.Load(query)
	if !ok {
		statement, err := s.readers.PrepareContext(ctx, query)
		if err != nil {
			return nil, err
		}
		if kept, ok = s.queries.LoadOrStore(query, statement); ok {
			_ = statement.Close() // another reader was first
		}
	}
	// Watching for cancellation would cost two goroutines, more than a local query does.
	return kept.(*sql.Stmt).QueryContext(context.Background(), args...)
}

func (*sqlite) roundTrips() int64 { return 0 }

func (s *sqlite) query(query string, args []any) (rows, error) {
	statement, err := s.prepare(query)
	if err != nil {
		return nil, err
	}
	return statement.QueryContext(context.Background(), args...)
}

func (*sqlite) lock(string) error { return nil }

func (s *sqlite) self() string { return s.run }

func (s *sqlite) living(Reader) ([]string, error) { return []string{s.run}, nil }

func (*sqlite) broadcast(string, any) {}

func (*sqlite) claim(ctx context.Context, _ string) (context.Context, func(), error) {
	return ctx, func() {}, nil
}

// emptyWAL moves all that the WAL holds into the database's own file.
const emptyWAL = "PRAGMA wal_checkpoint(TRUNCATE)"

func (s *sqlite) scrub(ctx context.Context) error {
	s.writer.Lock()
	defer s.writer.Unlock()
	_, err := s.conn.ExecContext(ctx, emptyWAL)
	return err
}

func (s *sqlite) close() error {
	s.writer.Lock()
	defer s.writer.Unlock()
	err := errors.Join(s.readers.Close(), s.wal.Close())
	for _, statement := range s.statements {
		err = errors.Join(err, statement.Close())
	}
	return errors.Join(err, s.conn.Close(), s.writers.Close())
}
