package hass

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"claw/internal/gateway"
	"claw/internal/job"
	"claw/internal/store"
	"claw/internal/text"
)

const (
	// debounce is how long changes are gathered before a wake-up.
	debounce        = time.Second
	defaultCooldown = time.Minute
	// maxListed bounds the entities that one wake-up names.
	maxListed = 20
)

// A subscription wakes the agent when entities change.
type subscription struct {
	ID     int64
	UserID string
	Fired  time.Time
	Terms  terms
}

// terms say what a subscription watches and does. Their JSON is a stored format.
type terms struct {
	Patterns []string      `json:"patterns"`
	To       string        `json:"to,omitempty"` // the only new state that counts
	Cooldown time.Duration `json:"cooldown"`
	Prompt   string        `json:"prompt,omitempty"`
	Alert    bool          `json:"alert,omitempty"`
	Origin   job.Origin    `json:"origin"`
}

func (t terms) covers(id string) bool {
	return slices.ContainsFunc(t.Patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, id) // a malformed one matches nothing, and so is refused when it is typed
		return matches
	})
}

func subscriptions(r store.Reader) ([]subscription, error) {
	return store.All(r, func(s *subscription) []any {
		return []any{&s.ID, &s.UserID, store.Time(&s.Fired), store.JSON(&s.Terms)}
	},
		`SELECT id, user_id, fired_at, terms FROM hass_subscriptions ORDER BY id`)
}

// An edit tells the leading gateway of a subscription that was added or, without patterns, removed.
type edit = subscription

// A watch is a subscription with the changes that it has not reported yet.
type watch struct {
	subscription
	changes map[string]change // by entity
	due     time.Time         // zero while there are none
}

// A change sums up what one entity did.
type change struct {
	from, via string // its first state, and the one before its last
	now       *entity
	times     int
}

func (c change) after(earlier change) change {
	if earlier.times > 0 {
		c.from, c.times = earlier.from, earlier.times+c.times
	}
	return c
}

// notice offers a new state to the subscriptions. It is called with h.mu held.
func (h *Home) notice(before, now *entity) {
	for _, w := range h.watches {
		if !w.Terms.covers(now.ID) {
			continue
		}
		from, wanted := before.State, strings.EqualFold(w.Terms.To, now.State) && now.State != ""
		if definite(now.State) {
			from = cmp.Or(before.known, before.State)
			// If it has never been available, Home Assistant was still starting.
			wanted = (wanted || w.Terms.To == "" && from != "unavailable") && from != now.State && from != ""
		}
		outcome := "ignored"
		if wanted {
			outcome = "taken"
			h.hold(w, map[string]change{now.ID: change{from, from, now, 1}.after(w.changes[now.ID])}, time.Now().Add(debounce))
		}
		h.link.recent = append(h.link.recent[max(0, len(h.link.recent)-9):],
			sighting{time.Now(), fmt.Sprintf("%s: %.40q to %.40q, %s by subscription %d", now.ID, before.State, now.State, outcome, w.ID)})
	}
}

// hold keeps changes for a wake-up, which comes no sooner than a time and the cooldown allow. It is called with h.mu held.
func (h *Home) hold(w *watch, changes map[string]change, soonest time.Time) {
	if w.changes == nil {
		w.changes, w.due = map[string]change{}, soonest
		if cooled := w.Fired.Add(w.Terms.Cooldown); cooled.After(soonest) {
			w.due = cooled
		}
		h.bell.Ring()
	}
	maps.Copy(w.changes, changes)
}

// watch turns changes into wake-ups until ctx ends.
func (h *Home) watch(ctx context.Context) error {
	var loaded atomic.Bool
	reload := func() {
		loaded.Store(false)
		h.bell.Ring()
	}
	defer h.jobs.DB.OnGap(reload)()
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
		return h.wakeDue(ctx)
	})
	return nil
}

// handOver puts all that has been gathered into the inbox, where it outlives this gateway.
func (h *Home) handOver(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, w := range h.setWatches(nil) {
		if w.changes == nil {
			continue
		}
		w.Fired = time.Now()
		if err := h.jobs.DB.Write(ctx, func(tx *store.Tx) error { return h.wake(tx, w.subscription, w.changes, false) }); err != nil {
			slog.Warn("changes in the home go unreported", "subscription", w.ID, "error", err)
		}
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
		h.watches[e.ID] = &watch{subscription: e}
	}
}

// wakeDue reports the changes that have waited long enough, and returns when the next will have.
func (h *Home) wakeDue(ctx context.Context) (time.Time, error) {
	for {
		w, changes, next := h.takeDue()
		if w == nil {
			return next, nil
		}
		err := h.jobs.DB.Write(ctx, func(tx *store.Tx) error { return h.wake(tx, w.subscription, changes, true) })
		if err == nil {
			continue
		}
		h.mu.Lock()
		for id, later := range w.changes {
			changes[id] = later.after(changes[id])
		}
		w.changes, w.Fired = nil, time.Time{}
		h.hold(w, changes, time.Now().Add(5*time.Second))
		h.mu.Unlock()
		if !errors.Is(err, errBusy) && !errors.Is(err, gateway.ErrQueueFull) {
			return next, err
		}
	}
}

// takeDue empties a watch that is due and starts its cooldown, or else returns when the first will be due.
func (h *Home) takeDue() (_ *watch, changes map[string]change, next time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, w := range h.watches {
		switch now := time.Now(); {
		case w.changes == nil:
		case !w.due.After(now):
			changes, w.changes, w.Fired = w.changes, nil, now
			return w, changes, next
		case next.IsZero() || w.due.Before(next):
			next = w.due
		}
	}
	return nil, nil, next
}

var errBusy = errors.New("the last wake-up is still running")

func (h *Home) wake(tx *store.Tx, s subscription, changes map[string]change, canWait bool) error {
	if exists, err := tx.Change(`UPDATE hass_subscriptions SET fired_at = $2 WHERE id = $1`, s.ID, store.Time(&s.Fired)); exists == 0 {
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
	report := describe(changes)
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

func describe(changes map[string]change) string {
	var lines []string
	for _, id := range slices.Sorted(maps.Keys(changes))[:min(len(changes), maxListed)] {
		c := changes[id]
		line := fmt.Sprintf("%s changed from %s to %s", c.now.title(), text.Line(c.from, 100), c.now.reading())
		if c.times > 1 {
			line += fmt.Sprintf(", in %d steps, the last from %s", c.times, text.Line(c.via, 100))
		}
		lines = append(lines, line)
	}
	if len(changes) > maxListed {
		lines = append(lines, fmt.Sprintf("%d more entities changed", len(changes)-maxListed))
	}
	return text.Clean(strings.Join(lines, "\n"))
}

func (e *entity) title() string {
	if name := e.traits().Name; name != "" {
		return text.Line(name, 100) + " (" + e.ID + ")"
	}
	return e.ID
}

func (e *entity) reading() string { return text.Line(e.State+" "+e.traits().Unit, 100) }
