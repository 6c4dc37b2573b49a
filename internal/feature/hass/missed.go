package hass

import (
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
type gap struct {
	watch      *watch
	before     checkpoint
	until      time.Time
	entities   []*entity
	connection int // the number of the one that ended it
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
			suspects = append(suspects, e)
		}
	}
	for batch := range slices.Chunk(suspects, historyBatch) {
		h.gaps = append(h.gaps, gap{watch: w, before: before, until: w.Seen.At, entities: batch, connection: h.link.connections})
		h.bell.Ring()
	}
}

// fillGaps finds in Home Assistant's history what came and went unheard, such as a leak that has dried.
func (h *Home) fillGaps(ctx context.Context) {
	h.mu.Lock()
	gaps, s, connections := h.gaps, h.socket, h.link.connections
	h.mu.Unlock()
	if s == nil || len(gaps) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, historyPatience)
	defer cancel()
	var left []gap
	for _, g := range gaps {
		err := h.fill(ctx, s, g)
		_, keepsNone := errors.AsType[*refusal](err)
		retry := errors.Is(err, errLost) && connections-g.connection < historyRetries
		if stopping := errors.Is(ctx.Err(), context.Canceled); retry || stopping {
			left = append(left, g)
		} else if err != nil && !keepsNone {
			slog.Warn("cannot read what happened in the home during an outage", "subscription", g.watch.ID, "error", err)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.gaps = append(left, h.gaps[len(gaps):]...)
}

func (h *Home) fill(ctx context.Context, s *socket, g gap) error {
	if ctx.Err() != nil { // a slow recorder gets no more to do
		return ctx.Err()
	}
	since := g.before.At.Add(time.Millisecond) // the change at that very time has been taken in
	past, err := s.history(ctx, g.entities, object{"start_time": since, "end_time": g.until, "include_start_time_state": false})
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, e := range g.entities {
		_, heardSince := g.watch.changes[e.ID]
		if c := g.replay(e, past[e.ID]); c.steps > 0 && !heardSince {
			h.hold(g.watch, c, time.Now())
		}
	}
	return nil
}

// replay sums up the wanted changes on an entity's way to its present state.
func (g gap) replay(e *entity, past []pastState) (sum change) {
	var way []*entity
	for _, p := range past {
		way = append(way, &entity{ID: e.ID, State: p.State, Changed: p.time(), Attributes: e.Attributes})
	}
	for _, step := range append(way, e) { // the history lags by some seconds
		before, _ := g.before.take(step)
		if c, wanted := g.watch.Terms.judge(before, step, step.Changed); wanted {
			sum = c.after(sum)
		}
	}
	sum.current = e.State
	return sum
}
