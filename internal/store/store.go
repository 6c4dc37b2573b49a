// Package store opens Claw's database, SQLite or PostgreSQL, and runs
// transactions on it. Queries live with the code that needs them, in SQL that
// both accept: $1 placeholders, times as BIGINT milliseconds (see Time).
//
// On PostgreSQL several gateways share one database. Code that keeps state in
// memory stays right there by using a Topic to hear of changes, and Claim or
// Lead for work that only one gateway may do. On SQLite both cost nothing.
package store

import (
	"context"
	"errors"
)

// DB is an open database.
type DB struct {
	engine engine
	bus    bus
}

// An engine is what differs between the two databases.
type engine interface {
	dialect() dialect
	read(ctx context.Context, query string, args []any) (rows, error)
	write(ctx context.Context, synced bool, fn func(*Tx) error) error
	sync() error
	roundTrips() int64
	claim(ctx context.Context, name string) (context.Context, func(), error)
	broadcast(topic string, payload any)
	self() string
	living(r Reader) ([]string, error)
	scrub(ctx context.Context) error
	close() error
}

// Open opens and migrates the PostgreSQL database at url or, if that is empty, the SQLite file at path.
func Open(ctx context.Context, url, path string) (*DB, error) {
	db := new(DB)
	var err error
	if url == "" {
		err = db.openSQLite(ctx, path)
	} else {
		err = db.openPostgres(ctx, url)
	}
	if err != nil {
		return nil, err
	}
	return db, nil
}

// Close ends all use of the database.
func (db *DB) Close() error { return db.engine.close() }

// Postgres reports whether this is PostgreSQL, which other gateways may share.
func (db *DB) Postgres() bool { return db.engine.dialect().name == "postgres" }

// Write runs fn in a transaction, and returns once that is durable or rolled back.
// fn must be quick, must not call Write, and may be run again after a conflict.
// Under a context from Claim or Lead, it fails with ErrLeaseLost once the lease is gone.
func (db *DB) Write(ctx context.Context, fn func(*Tx) error) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return db.engine.write(ctx, true, fn)
}

// WriteUnsynced is Write without the wait for the disk. What it commits survives a crash of Claw at once,
// and a power cut from the next Sync on, or the next Write that changes something. So nothing that cannot
// be taken back may follow from it until then. On PostgreSQL it is Write.
func (db *DB) WriteUnsynced(ctx context.Context, fn func(*Tx) error) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return db.engine.write(ctx, false, fn)
}

// Sync returns once all that has been committed is durable. After an error it stays committed, and no Write succeeds until it is durable.
func (db *DB) Sync() error { return db.engine.sync() }

// Exec is Write for a single statement. It returns the number of rows changed.
func (db *DB) Exec(ctx context.Context, query string, args ...any) (changed int64, err error) {
	err = db.Write(ctx, func(tx *Tx) error {
		changed, err = tx.Change(query, args...)
		return err
	})
	return changed, err
}

// RoundTrips counts the times that this gateway has waited for PostgreSQL, apart from its pulse.
func (db *DB) RoundTrips() int64 { return db.engine.roundTrips() }

// Scrub removes from the database's files what earlier transactions deleted.
func (db *DB) Scrub(ctx context.Context) error { return db.engine.scrub(ctx) }

// Read returns a Reader of committed data.
func (db *DB) Read(ctx context.Context) Reader { return reader{db, ctx} }

// A Reader runs queries: a Tx, or what DB.Read returns. Use it through One, All and Each.
// Query texts are prepared once and kept, so they must not contain values.
type Reader interface {
	query(query string, args []any) (rows, error)
}

type rows interface {
	Next() bool
	Scan(dest ...any) error
	Err() error
	Close() error
}

type reader struct {
	db  *DB
	ctx context.Context
}

func (r reader) query(query string, args []any) (rows, error) {
	if err := context.Cause(r.ctx); err != nil {
		return nil, err
	}
	return r.db.engine.read(r.ctx, query, args)
}

// Each calls fn with a scanner for each row of a query.
func Each(r Reader, fn func(scan func(dest ...any) error) error, query string, args ...any) error {
	rows, err := r.query(query, args)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := fn(rows.Scan); err != nil {
			return err
		}
	}
	return rows.Err()
}

// All returns a query's rows. fields lists where the columns go; see Column for a single one.
func All[T any](r Reader, fields func(*T) []any, query string, args ...any) ([]T, error) {
	all := []T{}
	err := Each(r, func(scan func(...any) error) error {
		var zero T
		all = append(all, zero)
		return scan(fields(&all[len(all)-1])...)
	}, query, args...)
	return all, err
}

// ErrNotFound is One's error for a query with no rows.
var ErrNotFound = errors.New("not found")

// One returns the only row of a query.
func One[T any](r Reader, fields func(*T) []any, query string, args ...any) (row T, err error) {
	all, err := All(r, fields, query, args...)
	if err != nil {
		return row, err
	}
	if len(all) == 0 {
		return row, ErrNotFound
	}
	return all[0], nil
}

// Column is the fields argument for a query of one column.
func Column[T any](value *T) []any { return []any{value} }
