package hass

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"claw/internal/gateway"
	"claw/internal/job"
	"claw/internal/store"
)

const (
	// debounce is how long changes are gathered before a wake-up.
	debounce = time.Second
	// retryAfter is how long a wake-up waits that could not be started.
	retryAfter = 5 * time.Second
	// keptSightings is how many /hass debug shows.
	keptSightings = 10
)

// An edit tells the leading gateway of a subscription that was added or, without patterns, removed.
type edit = subscription

// A watch is a subscription with the changes that it has not reported yet.
//
// Its checkpoint is stored with each report, and otherwise only while nothing
// waits. So what a crash keeps from being reported is found by catchUp.
type watch struct {
	subscription
	changes map[string]change // by entity; nil while there are none
	due     time.Time
	unsaved bool // the stored checkpoint would misjudge a later state
}

// observe offers a watch a state that came about at some time, and reports whether it was taken. It is called with h.mu held.
func (h *Home) observe(w *watch, now *entity, at time.Time) (taken bool) {
	before, seen := w.Seen.take(now)
	if seen && before.State == now.State {
		return false
	}
	// While one exact state is awaited, a sensor may pass through others many times a second.
	if !seen || w.Terms.To == "" || w.Terms.asksFor(before.State) || w.Terms.asksFor(before.Known) {
		w.unsaved = true
		h.bell.Ring()
	}
	if !seen {
		return false
	}
	c, taken := w.Terms.judge(before, now, at)
	outcome := "ignored"
	if taken {
		outcome = "taken"
		h.hold(w, c.after(w.changes[now.ID]), time.Now().Add(debounce))
	}
	what := fmt.Sprintf("%s: %.40q to %.40q, %s by subscription %d", now.ID, before.State, now.State, outcome, w.ID)
	recent := append(h.link.recent, sighting{time.Now(), what})
	h.link.recent = recent[max(0, len(recent)-keptSightings):]
	return taken
}

// hold keeps a change for a wake-up, which comes no sooner than a time and the cooldown allow. It is called with h.mu held.
func (h *Home) hold(w *watch, c change, soonest time.Time) {
	if w.changes == nil {
		w.changes, w.due = map[string]change{}, soonest
		if cooled := w.Fired.Add(w.Terms.Cooldown); cooled.After(soonest) {
			w.due = cooled
		}
		h.bell.Ring()
	}
	w.changes[c.to.ID] = c
}

// lead turns changes into wake-ups until ctx ends.
func (h *Home) lead(ctx context.Context) error {
	var loaded atomic.Bool
	defer h.jobs.DB.OnGap(func() {
		loaded.Store(false)
		h.bell.Ring()
	})()
	defer h.edits.Subscribe(h.apply)()
	h.setWatches(map[int64]*watch{})
	defer h.handOver(context.WithoutCancel(ctx))
	h.bell.Repeat(ctx, "hass", func(ctx context.Context) (time.Time, error) {
		if !loaded.Swap(true) {
			stored, err := subscriptions(h.jobs.DB.Read(ctx))
			if err != nil {
				loaded.Store(false)
				return time.Time{}, err
			}
			for _, s := range stored {
				h.apply(s)
			}
		}
		h.fillGaps(ctx)
		next, err := h.wakeDue(ctx)
		return next, cmp.Or(err, h.saveCheckpoints(ctx))
	})
	return nil
}

// handOver puts all that has been gathered into the inbox, where it outlives this gateway.
func (h *Home) handOver(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	err := h.saveCheckpoints(ctx)
	for _, w := range h.setWatches(nil) {
		if w.changes != nil {
			w.Fired = time.Now()
			err = errors.Join(err, h.jobs.DB.Write(ctx, func(tx *store.Tx) error { return h.wake(tx, *w, false) }))
		}
	}
	if err != nil {
		slog.Warn("changes in the home wait for the next connection", "error", err)
	}
}

func (h *Home) setWatches(watches map[int64]*watch) (before map[int64]*watch) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before, h.watches = h.watches, watches
	return before
}

// apply may miss a removal, or undo one that it raced with. That does no harm, as wake asks the database.
func (h *Home) apply(e edit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(e.Terms.Patterns) == 0 {
		delete(h.watches, e.ID)
	} else if h.watches != nil && h.watches[e.ID] == nil {
		w := &watch{subscription: e}
		h.watches[e.ID] = w
		if h.socket != nil {
			h.catchUp(w)
		}
	}
}

// saveCheckpoints stores those that need it, unless a report is still to come.
func (h *Home) saveCheckpoints(ctx context.Context) (failure error) {
	due := map[*watch]checkpoint{}
	h.mu.Lock()
	for _, w := range h.watches {
		if w.unsaved && w.changes == nil {
			due[w], w.unsaved = w.Seen.clone(), false
		}
	}
	h.mu.Unlock()
	for w, seen := range due {
		if _, err := h.jobs.DB.Exec(ctx, `UPDATE hass_subscriptions SET seen = $2 WHERE id = $1`, w.ID, store.JSON(seen)); err != nil {
			h.mu.Lock()
			w.unsaved, failure = true, err
			h.mu.Unlock()
		}
	}
	return failure
}

// wakeDue reports the changes that have waited long enough, and returns when the next will have.
func (h *Home) wakeDue(ctx context.Context) (time.Time, error) {
	for {
		w, report, next := h.takeDue()
		if w == nil {
			return next, nil
		}
		err := h.jobs.DB.Write(ctx, func(tx *store.Tx) error { return h.wake(tx, report, true) })
		if err == nil {
			continue
		}
		h.putBack(w, report.changes)
		if !errors.Is(err, errBusy) && !errors.Is(err, gateway.ErrQueueFull) {
			return next, err
		}
	}
}

// takeDue empties a watch that is due and starts its cooldown, or else returns when the first will be due.
func (h *Home) takeDue() (_ *watch, report watch, next time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now().Round(0) // the wall clock, by which the bell sleeps: the other one stands still while a laptop does
	for _, w := range h.watches {
		switch {
		case w.changes == nil:
		case !w.due.After(now):
			w.Fired = now
			report = *w
			report.Seen = w.Seen.clone()
			w.changes, w.unsaved = nil, false
			return w, report, next
		case next.IsZero() || w.due.Before(next):
			next = w.due
		}
	}
	return nil, report, next
}

// putBack undoes takeDue for a while.
func (h *Home) putBack(w *watch, changes map[string]change) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for id, later := range w.changes {
		changes[id] = later.after(changes[id])
	}
	w.changes, w.due, w.Fired = changes, time.Now().Add(retryAfter), time.Time{}
}

var errBusy = errors.New("the last wake-up is still running")

func (h *Home) wake(tx *store.Tx, s watch, canWait bool) error {
	exists, err := tx.Change(`UPDATE hass_subscriptions SET fired_at = $2, seen = $3 WHERE id = $1`, s.ID, store.Time(&s.Fired), store.JSON(s.Seen))
	if exists == 0 {
		tx.OnCommit(func() { h.apply(edit{ID: s.ID}) })
		return err
	}
	origin, err := h.jobs.Current(tx, s.UserID, s.Terms.Origin)
	if errors.Is(err, job.ErrUnpaired) {
		return nil
	} else if err != nil {
		return err
	}
	unfinished, err := job.Unfinished(tx, s.UserID, label, s.ID)
	if err != nil {
		return err
	}
	report := describe(s.changes)
	order := job.Order{
		UserID: s.UserID, Action: label, SourceID: s.ID, Firing: fmt.Sprintf("hass-%d-%d", s.ID, s.Fired.UnixMilli()), Title: report,
		Prompt: cmp.Or(s.Terms.Prompt, "Tell me what happened.") + "\n\nChanges:\n" + report, Delivery: job.Delivery{Origin: origin},
	}
	if !s.Terms.Alert {
		if unfinished > 0 && canWait {
			return errBusy
		}
		_, err = h.jobs.Start(tx, order)
		return err
	}
	// A smoke alarm waits for no model, no budget and no queue.
	if s.Terms.Prompt != "" && unfinished == 0 {
		if _, err := h.jobs.Start(tx, order); err != nil && !errors.Is(err, gateway.ErrQueueFull) {
			return err
		}
	}
	return h.jobs.Tell(tx, s.UserID, job.Delivery{Origin: origin, Alert: true}, report)
}
