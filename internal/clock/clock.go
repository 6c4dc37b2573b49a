// Package clock is how Claw waits: for a while, for a time of day, or for a bell, and never past a context.
package clock

import (
	"context"
	"log/slog"
	"time"
)

// Sleep waits for d, and reports whether ctx outlived it.
func Sleep(ctx context.Context, d time.Duration) bool { return Bell(nil).Sleep(ctx, d) }

// Backoff is the wait after a number of failures in a row: a quarter of a second, doubling up to most.
func Backoff(failures int, most time.Duration) time.Duration {
	return min(most, time.Second/4<<min(max(failures-1, 0), 20))
}

// A Bell wakes a goroutine that sleeps until its next work. A ring is kept until it is heard.
type Bell chan struct{}

// NewBell returns a bell that has not rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Wait reports whether a ring came before ctx ended.
func (b Bell) Wait(ctx context.Context) bool { return b.SleepUntil(ctx, time.Time{}) }

// Sleep waits for a ring or for d, and reports whether ctx outlived it.
func (b Bell) Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-b:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// SleepUntil waits for a ring, or until the wall clock shows a time that is not zero, or is set back to
// before the sleep. It reports whether ctx outlived it.
func (b Bell) SleepUntil(ctx context.Context, until time.Time) bool {
	began, until := time.Now().Round(0), until.Round(0)
	for now := began; until.IsZero() || now.Before(until) && !now.Before(began); now = time.Now() {
		var timer <-chan time.Time
		if !until.IsZero() {
			// Timers notice neither a clock that is set nor a laptop's sleep.
			timer = time.After(min(time.Until(until), time.Minute))
		}
		select {
		case <-ctx.Done():
			return false
		case <-b:
			return true
		case <-timer:
		}
	}
	return ctx.Err() == nil
}

// Repeat runs work until ctx ends: at once, then at the time that it returns, or at a ring.
func (b Bell) Repeat(ctx context.Context, name string, work func(context.Context) (next time.Time, err error)) {
	for {
		next, err := work(ctx)
		if err != nil && ctx.Err() == nil {
			slog.Error("background work is held up", "work", name, "error", err)
			next = time.Now().Add(5 * time.Second)
		}
		if !b.SleepUntil(ctx, next) {
			return
		}
	}
}
