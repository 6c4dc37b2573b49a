package store

import (
	"fmt"
	"runtime/debug"
)

// A Tx is a transaction in progress. It is also a Reader, of its own writes too.
type Tx struct {
	conn      connection
	committed []func()
}

// A connection runs the statements of a transaction.
type connection interface {
	Reader
	exec(query string, args []any) error
	change(query string, args []any) (int64, error)
	lock(name string) error
}

// Exec runs a statement. On PostgreSQL it travels with the next one that is waited for, which then reports its error.
func (tx *Tx) Exec(query string, args ...any) error { return tx.conn.exec(query, args) }

// Change runs a statement and returns the number of rows that it changed.
func (tx *Tx) Change(query string, args ...any) (int64, error) { return tx.conn.change(query, args) }

// Lock makes transactions that lock the same name run one after another.
// Take it before reading something to decide what to write. It is held from the next query or
// Change on, so run one before touching anything outside the database.
func (tx *Tx) Lock(name string) error { return tx.conn.lock(name) }

// OnCommit runs fn once the transaction is committed, before Write returns.
func (tx *Tx) OnCommit(fn func()) { tx.committed = append(tx.committed, fn) }

func (tx *Tx) query(query string, args []any) (rows, error) { return tx.conn.query(query, args) }

// run turns a panic into an error, so that one caller's bug cannot hold the writer for ever.
func (tx *Tx) run(fn func(*Tx) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic in a transaction: %v\n%s", cause, debug.Stack())
		}
	}()
	tx.committed = nil
	return fn(tx)
}

func (tx *Tx) announce() {
	for _, fn := range tx.committed {
		fn()
	}
}
