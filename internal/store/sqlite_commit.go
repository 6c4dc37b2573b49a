package store

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"claw/internal/disk"
)

// A request is a transaction that waits for SQLite's one writing connection.
// Whoever is first commits all of them together, so a busy gateway shares its disk syncs.
type request struct {
	fn     func(*Tx) error
	synced bool
	tx     Tx
	err    error
	done   chan bool // true: it is now this request's turn to commit the queue
}

func (s *sqlite) write(_ context.Context, synced bool, fn func(*Tx) error) error {
	r := &request{fn: fn, synced: synced, tx: Tx{conn: s}, done: make(chan bool, 1)}
	s.queue.Lock()
	s.waiting = append(s.waiting, r)
	first := len(s.waiting) == 1
	s.queue.Unlock()
	if first || <-r.done {
		s.commitWaiting()
	}
	if r.err == nil {
		r.tx.announce()
	}
	return r.err
}

// commitWaiting is run by the first in the queue, who then hands that job to the first latecomer.
func (s *sqlite) commitWaiting() {
	s.queue.Lock()
	batch := s.waiting
	s.queue.Unlock()

	s.writer.Lock()
	if !s.commit(batch) && len(batch) > 1 && !s.torn.Load() { // one failure must not fail the others
		for i := range batch {
			s.commit(batch[i : i+1])
		}
	}
	s.writer.Unlock()

	s.queue.Lock()
	if s.waiting = s.waiting[len(batch):]; len(s.waiting) > 0 {
		s.waiting[0].done <- true
	} else {
		s.waiting = nil
	}
	s.queue.Unlock()
	for _, r := range batch[1:] {
		r.done <- false
	}
}

// commit runs the requests in one transaction, all or none.
func (s *sqlite) commit(batch []*request) bool {
	synced := slices.ContainsFunc(batch, func(r *request) bool { return r.synced })
	err := cmp.Or(s.mend(), s.syncCommits(synced))
	if err == nil {
		err = s.exec("BEGIN IMMEDIATE", nil)
	}
	for _, r := range batch {
		if err == nil {
			err = r.tx.run(r.fn)
		}
	}
	if err == nil {
		err = s.exec("COMMIT", nil)
	}
	if lite, ok := errors.AsType[*driver.Error](err); ok && lite.Code() == codes.SQLITE_IOERR_FSYNC {
		s.torn.Store(true)
	}
	if err != nil {
		_ = s.exec("ROLLBACK", nil) // fails where SQLite has already rolled back
	} else if !synced {
		s.debt.commits.Add(1) // even if it changed nothing, as it may rest on what an earlier run left unsynced
	}
	for _, r := range batch {
		r.err = err
	}
	return err == nil
}

// syncCommits sets whether the next commits wait for the disk. Either way a power cut leaves the database sound.
func (s *sqlite) syncCommits(on bool) error {
	if on == s.syncing {
		return nil
	}
	pragma := "PRAGMA synchronous = NORMAL"
	if on {
		pragma = "PRAGMA synchronous = FULL"
	}
	_, err := s.conn.ExecContext(context.Background(), pragma) // not kept prepared, since it acts when it is prepared
	if err == nil {
		s.syncing = on
	}
	return err
}

// A syncDebt counts the commits that did not wait for the disk.
type syncDebt struct {
	commits atomic.Int64

	mu     sync.Mutex // held during a sync, so that those who wait share the next
	synced int64      // how many of them are on the disk
}

// sync runs beside the writer, so that the next commit need not wait for it.
func (s *sqlite) sync() error {
	d := &s.debt
	needed := d.commits.Load()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.synced >= needed {
		return nil
	}
	reached := d.commits.Load()
	if err := disk.SyncData(s.wal); err != nil {
		slog.Error("cannot sync the database", "error", err)
		s.torn.Store(true)
	}
	if s.torn.Load() {
		s.writer.Lock()
		defer s.writer.Unlock()
		if err := s.mend(); err != nil {
			return err
		}
	}
	d.synced = reached
	return nil
}

// mend empties a torn WAL into the database's own file. After a failed sync the system may drop
// those pages and report success from then on, and a recovery would lose all that follows them.
func (s *sqlite) mend() error {
	if !s.torn.Load() {
		return nil
	}
	var busy bool
	if err := s.conn.QueryRowContext(context.Background(), emptyWAL).Scan(&busy, new(int), new(int)); err != nil {
		return err
	}
	if busy {
		return unreachable{errors.New("a sync has failed, and a reader holds up the repair")}
	}
	s.torn.Store(false)
	return nil
}
