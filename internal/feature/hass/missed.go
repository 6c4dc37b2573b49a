package hass

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"
)

const (
	// historyPatience bounds how long reports wait for the history of an outage.
	historyPatience = 10 * time.Second
	historyBatch    = 50 // entities in one request
	// historyRetries is how many further connections are asked. There is an end to it, as the answer itself may be what breaks them.
	historyRetries = 2
)

// A gap is a time in which a watch heard nothing, with the entities that may have changed and changed back in it.
// It stays in the watch's checkpoint until its history has been read. Its JSON is a stored format.
type gap struct {
	Before   checkpoint `json:"before"`
	Until    time.Time  `json:"until"`
	Entities []*entity  `json:"entities"`

	firstAsked int // the number of that connection
}

// catchUp compares the home with what a watch last saw of it. It is called with h.mu held.
func (h *Home) catchUp(w *watch) {
	before := w.Seen.clone()
	var suspects []*entity
	for _, e := range h.entities {
		if !w.Terms.covers(e.ID) {
			continue
		}
		taken := h.observe(w, e, e.Changed)
		_, seen := before.States[e.ID]
		// A measurement's history can be vast, and only its latest value matters.
		if seen && !taken && e.Changed.After(before.At) && e.traits().Unit == "" {
			suspects = append(suspects, e.bare())
		}
	}
	for batch := range slices.Chunk(suspects, historyBatch) {
		g := &gap{Before: checkpoint{At: before.At, States: map[string]lastState{}}, Until: w.Seen.At, Entities: batch}
		for _, e := range batch {
			g.Before.States[e.ID] = before.States[e.ID]
		}
		w.Seen.Gaps = append(w.Seen.Gaps, g)
		h.bell.Ring()
	}
}

// fillGaps finds in Home Assistant's history what came and went unheard, such as a leak that has dried.
func (h *Home) fillGaps(ctx context.Context) {
	h.mu.Lock()
	s, connection, gaps := h.socket, h.link.connections, map[*watch][]*gap{}
	for _, w := range h.watches {
		gaps[w] = slices.Clone(w.Seen.Gaps)
	}
	h.mu.Unlock()
	if s == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, historyPatience)
	defer cancel()
	for w, unread := range gaps {
		for _, g := range unread {
			g.firstAsked = cmp.Or(g.firstAsked, connection)
			past, err := g.history(ctx, s)
			retry := errors.Is(err, errLost) && connection-g.firstAsked < historyRetries
			if stopping := errors.Is(ctx.Err(), context.Canceled); retry || stopping {
				continue
			}
			if _, keepsNone := errors.AsType[*refusal](err); err != nil && !keepsNone {
				slog.Warn("cannot read what happened in the home during an outage", "subscription", w.ID, "error", err)
			}
			h.fill(w, g, past)
		}
	}
}

func (g *gap) history(ctx context.Context, s *socket) (map[string][]pastState, error) {
	if ctx.Err() != nil { // a slow recorder gets no more to do
		return nil, ctx.Err()
	}
	since := g.Before.At.Add(time.Millisecond) // the change at that very time has been taken in
	return s.history(ctx, g.Entities, object{"start_time": since, "end_time": g.Until, "include_start_time_state": false})
}

// fill replaces a gap with the changes that its history shows.
func (h *Home) fill(w *watch, g *gap, past map[string][]pastState) {
	h.mu.Lock()
	defer h.mu.Unlock()
	w.Seen.Gaps, w.unsaved = slices.DeleteFunc(w.Seen.Gaps, func(other *gap) bool { return other == g }), true
	for _, e := range g.Entities {
		held := w.changes[e.ID] // from an earlier gap, or heard since
		if c := g.replay(w.Terms, e, past[e.ID]); c.steps > 0 && c.at.After(held.at) {
			h.hold(w, c.after(held), time.Now())
		}
	}
}

// replay sums up the wanted changes on an entity's way to its present state.
func (g *gap) replay(t terms, e *entity, past []pastState) (sum change) {
	var way []*entity
	for _, p := range past {
		way = append(way, &entity{ID: e.ID, State: p.State, Changed: p.time(), Attributes: e.Attributes})
	}
	seen := g.Before.clone()
	for _, step := range append(way, e) { // the history lags by some seconds
		before, _ := seen.take(step)
		if c, wanted := t.judge(before, step, step.Changed); wanted {
			sum = c.after(sum)
		}
	}
	sum.current = e.State
	return sum
}
