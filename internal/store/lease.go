package store

import (
	"context"
	"errors"
	"time"

	"claw/internal/clock"
)

// Errors of leases.
var (
	ErrClaimed   = errors.New("another gateway is doing this")
	ErrLeaseLost = errors.New("another gateway has taken over this work")
)

// Claim takes the lease of that name for this gateway, or fails with ErrClaimed.
// It does not keep two goroutines of one gateway apart. If the lease is lost,
// the returned context ends with ErrLeaseLost, and no Write under it can commit.
func (db *DB) Claim(ctx context.Context, name string) (held context.Context, release func(), err error) {
	return db.engine.claim(ctx, name)
}

// Lead runs fn on one gateway at a time: it waits for the lease of that name,
// and waits again if the lease is lost. It returns what fn returns otherwise.
func (db *DB) Lead(ctx context.Context, name string, fn func(context.Context) error) error {
	return db.LeadOr(ctx, name, fn, func() {})
}

// LeadOr is Lead, and calls follow each time it finds that another gateway has the lease.
func (db *DB) LeadOr(ctx context.Context, name string, fn func(context.Context) error, follow func()) error {
	vacant := clock.NewBell()
	defer db.OnGap(vacant.Ring)()
	for {
		held, release, err := db.Claim(ctx, name)
		if errors.Is(err, ErrClaimed) {
			follow()
		} else if err == nil {
			err = fn(held)
			lost := errors.Is(context.Cause(held), ErrLeaseLost) || errors.Is(err, ErrLeaseLost)
			release()
			if !lost {
				return err
			}
		}
		if !vacant.Sleep(ctx, 5*time.Second) { // the holder may let go without leaving
			return nil
		}
	}
}

// Self names this run of this gateway, for rows that mean nothing once it has died.
func (db *DB) Self() string { return db.engine.self() }

// Living lists the Self of every gateway that runs now.
func (db *DB) Living(r Reader) ([]string, error) { return db.engine.living(r) }
