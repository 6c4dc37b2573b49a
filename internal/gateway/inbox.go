package gateway

import (
	"context"
	"fmt"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/text"
)

// MaxQueued is how many unanswered messages one user may have.
const MaxQueued = 1000

// ErrQueueFull refuses a message past MaxQueued.
var ErrQueueFull = chat.Refused.Because(fmt.Sprintf("%d of your messages are still waiting, so this one was not taken. Wait, or send /stop.", MaxQueued))

// A row is a stored message.
type row struct {
	seq              int64
	userID, deviceID string
	message          chat.Message
	started, stopped bool
}

func (g *Gateway) rows(ctx context.Context, conversation string, after int64, limit int) ([]row, error) {
	return store.All(g.DB.Read(ctx), func(r *row) []any {
		return []any{&r.seq, &r.userID, &r.deviceID, store.JSON(&r.message), &r.started, &r.stopped}
	}, `SELECT seq, user_id, device_id, message, started, stopped FROM inbox WHERE conversation = $1 AND seq > $2 ORDER BY seq LIMIT $3`,
		conversation, after, limit)
}

// Submit puts work that Claw starts itself into the inbox, as part of tx. Its
// text is never read as a command. It reports false if the message's id came before.
func (g *Gateway) Submit(tx *store.Tx, userID string, m chat.Message) (fresh bool, err error) {
	m.Literal, m.Text = true, text.Clean(m.Text)
	seq, err := g.enqueue(tx, newCall(chat.User{ID: userID}, m.Sender.DeviceID, m))
	return seq > 0, err
}

// enqueue stores a message and returns its place, or 0 if it came before.
func (g *Gateway) enqueue(tx *store.Tx, call *action.Call) (seq int64, err error) {
	m := call.Message
	waiting, err := store.One(tx, store.Column[int], `SELECT COUNT(*) FROM inbox WHERE user_id = $1`, call.User.ID)
	if err != nil {
		return 0, err
	}
	if waiting >= MaxQueued {
		return 0, ErrQueueFull
	}
	if m.ID != "" {
		fresh, err := noteReceived(tx, m)
		if !fresh {
			return 0, err
		}
	}
	tx.OnCommit(func() { g.wake(call.Conversation) })
	return store.One(tx, store.Column[int64], `INSERT INTO inbox (conversation, user_id, device_id, message) VALUES ($1, $2, $3, $4) RETURNING seq`,
		call.Conversation, call.User.ID, call.DeviceID, store.JSON(m))
}

func receipt(m chat.Message) string { return m.From.Channel + ":" + m.ID }

// noteReceived records a message's id, and reports whether it is new.
func noteReceived(tx *store.Tx, m chat.Message) (fresh bool, err error) {
	added, err := tx.Change(`INSERT INTO received (id, at) VALUES ($1, $2) ON CONFLICT DO NOTHING`, receipt(m), store.Now())
	return added > 0, err
}

// underWay reports whether a message is still in the inbox, or its answer in the outbox.
func underWay(r store.Reader, call *action.Call) (bool, error) {
	m := call.Message
	// REPLACE stands in for a search for plain text, which the two databases spell differently.
	return store.One(r, store.Column[bool], `SELECT EXISTS (SELECT 1 FROM inbox WHERE conversation = $1 AND REPLACE(message, $4, '') <> message)
		OR EXISTS (SELECT 1 FROM outbox WHERE channel = $2 AND chat = $3 AND REPLACE(reply, $4, '') <> reply)`,
		call.Conversation, m.From.Channel, m.From.Chat, store.JSON(m.ID))
}

// Busy reports whether a user has work running or queued.
func (g *Gateway) Busy(userID string) bool {
	_, err := store.One(g.DB.Read(g.work), store.Column[int64], `SELECT seq FROM inbox WHERE user_id = $1 LIMIT 1`, userID)
	return err == nil
}
