package gateway

import (
	"context"
	"log/slog"
	"math"
	"slices"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
)

// A run is a turn or a command in progress.
type run struct {
	call   action.Call
	seq    int64 // 0 for a command that was not stored
	cancel context.CancelCauseFunc
}

// register is called with g.mu held.
func (g *Gateway) register(ctx context.Context, call *action.Call, seq int64) (context.Context, *run) {
	r := &run{call: *call, seq: seq}
	ctx, r.cancel = context.WithCancelCause(ctx)
	g.runs[r] = struct{}{}
	return ctx, r
}

func (g *Gateway) unregister(r *run) {
	r.cancel(nil)
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.runs, r)
}

// A Selection picks the work of a user, a device of theirs, or a conversation.
type Selection struct {
	UserID       string `json:"user,omitempty"`
	DeviceID     string `json:"device,omitempty"` // narrows UserID
	Conversation string `json:"conversation,omitempty"`
	Through      int64  `json:"through"` // the last inbox row meant; Stop fills it in
}

func (s Selection) picks(r *run) bool {
	return r.seq <= s.Through && (s.Conversation == r.call.Conversation ||
		s.UserID != "" && s.UserID == r.call.User.ID && (s.DeviceID == "" || s.DeviceID == r.call.DeviceID))
}

// Stop cancels the selected work once tx commits, and drops what is queued of it.
func (g *Gateway) Stop(tx *store.Tx, s Selection) error { return g.stopBefore(tx, s, math.MaxInt64) }

func (g *Gateway) stopBefore(tx *store.Tx, s Selection, seq int64) error {
	stopped, err := store.All(tx, store.Column[int64], `UPDATE inbox SET stopped = TRUE
		WHERE seq < $4 AND (conversation = $3 OR user_id = $1 AND $2 IN ('', device_id)) RETURNING seq`,
		s.UserID, s.DeviceID, s.Conversation, seq)
	s.Through = slices.Max(append(stopped, 0))
	tx.OnCommit(func() { g.stops.Publish(s) })
	return err
}

// StopUser is /stop. What runs is cancelled even if the database cannot be written.
func (g *Gateway) StopUser(ctx context.Context, userID string) error {
	err := g.DB.Write(ctx, func(tx *store.Tx) error { return g.Stop(tx, Selection{UserID: userID}) })
	if err != nil {
		g.stops.Publish(Selection{UserID: userID, Through: math.MaxInt64})
	}
	return err
}

// Evict removes a device: its tokens, its work, the replies that wait for it, and its connection.
func (g *Gateway) Evict(tx *store.Tx, device access.Device) error {
	if err := g.Directory.RemoveDevice(tx, device.ID); err != nil {
		return err
	}
	if err := tx.Exec(`DELETE FROM outbox WHERE channel = $1 AND (chat = $2 OR SUBSTR(chat, 1, LENGTH($3)) = $3)`,
		device.Channel, device.Chat, device.Chat+":"); err != nil {
		return err
	}
	tx.OnCommit(func() { g.evicted.Publish(device) })
	return g.Stop(tx, Selection{UserID: device.UserID, DeviceID: device.ID})
}

// OnEvict calls fn, which must not block, on every gateway when a device is removed.
// A channel that keeps connections ends that device's.
func (g *Gateway) OnEvict(fn func(access.Device)) (cancel func()) { return g.evicted.Subscribe(fn) }

func (g *Gateway) cancel(s Selection) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stopped++
	for r := range g.runs {
		if s.picks(r) {
			r.cancel(chat.Stopped)
		}
	}
}

// cancelStopped makes up for stop notices that this gateway may have missed.
func (g *Gateway) cancelStopped() {
	stopped, err := store.All(g.DB.Read(g.work), func(s *Selection) []any { return []any{&s.Conversation, &s.Through} },
		`SELECT conversation, MAX(seq) FROM inbox WHERE stopped GROUP BY conversation`)
	if err != nil {
		slog.Error("cannot read the inbox", "error", err)
	}
	for _, s := range stopped {
		g.cancel(s)
	}
}
