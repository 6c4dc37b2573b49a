package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
)

// A Handler answers a message that is not a command. An error is shown to the
// sender in place of the reply.
//
// It is also called for a message that was stopped before its turn, with a
// context that has ended with chat.Stopped, so that middleware sees every
// message end. After a crash or a shutdown it is called again for the same turn.
type Handler func(ctx context.Context, turn *Turn) (chat.Reply, error)

// A Turn is the answering of one message, and of those that join it.
type Turn struct {
	action.Call
	ID int64
	// Resumed says that an earlier attempt got as far as a Commit.
	Resumed bool

	// Middleware may set these for the agent.

	Instructions []string // added to the system text; keep them the same from turn to turn
	Model        string   // the provider to try first

	g       *Gateway
	channel Channel // nil if the message came from none that runs now
	rows    []row
	atEnd   []func(*store.Tx) error

	mu      sync.Mutex
	written strings.Builder // the answer so far, kept for previews and recaps
	preview *time.Timer
}

// newTurn takes up a conversation's first message, with those that had joined it before a crash.
func (g *Gateway) newTurn(ctx context.Context, first row) (*Turn, error) {
	user, err := g.Directory.User(ctx, first.userID)
	if err != nil {
		return nil, err
	}
	t := &Turn{
		Call: *newCall(user, first.deviceID, first.message), ID: first.seq, Resumed: first.started, Model: user.Model,
		g: g, rows: []row{first},
	}
	if l := g.link(t.Message.From.Channel); l != nil {
		t.channel = l.channel
	}
	if !t.Resumed {
		return t, nil
	}
	later, err := g.rows(ctx, t.Conversation, first.seq, MaxQueued)
	t.rows = append(t.rows, slices.DeleteFunc(later, func(r row) bool { return !r.started })...)
	return t, err
}

// Commit runs fn, if any, and records in the same transaction that the turn's messages have been taken up.
func (t *Turn) Commit(ctx context.Context, fn func(*store.Tx) error) error {
	return t.g.DB.Write(ctx, t.takeUp(fn))
}

// CommitUnsynced is Commit for work that may be done again after a power cut. See store.DB.WriteUnsynced.
func (t *Turn) CommitUnsynced(ctx context.Context, fn func(*store.Tx) error) error {
	return t.g.DB.WriteUnsynced(ctx, t.takeUp(fn))
}

func (t *Turn) takeUp(also func(*store.Tx) error) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		for i, r := range t.rows {
			if r.started {
				continue
			}
			if err := tx.Exec(`UPDATE inbox SET started = TRUE WHERE seq = $1`, r.seq); err != nil {
				return err
			}
			tx.OnCommit(func() { t.rows[i].started = true })
		}
		if also == nil {
			return nil
		}
		return also(tx)
	}
}

// AtEnd adds a write to the commit that stores the reply, however the turn ends.
// It is dropped if a crash or a shutdown cuts the turn short.
func (t *Turn) AtEnd(write func(*store.Tx) error) { t.atEnd = append(t.atEnd, write) }

// Join takes the plain messages that the same speaker has sent since, which this turn's reply then ends too.
func (t *Turn) Join(ctx context.Context) ([]chat.Message, error) {
	if t.Message.Purpose != chat.Talk {
		return nil, nil
	}
	const most = 20
	later, err := t.g.rows(ctx, t.Conversation, t.rows[len(t.rows)-1].seq, most)
	var joined []chat.Message
	for _, r := range later {
		if !t.continuedBy(r) {
			break
		}
		t.rows, joined = append(t.rows, r), append(joined, r.message)
	}
	return joined, err
}

func (t *Turn) continuedBy(r row) bool {
	m := r.message
	sameSpeaker := r.userID == t.User.ID && m.From == t.Message.From && m.Purpose == chat.Talk
	// Commands, skills, files and messages to a role need a turn of their own.
	plain := m.Literal && len(m.Files) == 0 && !strings.HasPrefix(m.Text, "@") && !strings.HasPrefix(m.Text, "/")
	return sameSpeaker && plain && !r.stopped
}

var (
	errEnded    = errors.New("the message has already ended")
	errUnstored = errors.New("the answer could not be stored; the gateway's log has the cause")
)

// finish commits the turn's last writes, its reply and the end of its messages, all at once.
func (t *Turn) finish(ctx context.Context, reply chat.Reply, failure error) error {
	err := t.g.persist(ctx, 2, func(tx *store.Tx) error {
		if err := writeAll(tx, t.atEnd); err != nil {
			return err
		}
		return t.end(tx, reply, failure)
	})
	if err != nil && !notOurs(ctx, err) { // writes that can never succeed must not wedge the conversation
		slog.Error("cannot store a turn", "error", err)
		err = t.g.persist(ctx, 2, func(tx *store.Tx) error { return t.end(tx, reply, errUnstored) })
	}
	if errors.Is(err, errEnded) {
		t.g.posted.Publish(delivery{t.Message.From})
		return nil
	}
	return err
}

// end takes the turn's messages out of the inbox, and puts their reply into the outbox.
func (t *Turn) end(tx *store.Tx, reply chat.Reply, failure error) error {
	var messages []chat.Message
	for _, r := range t.rows {
		// A row is gone if its user was removed, or if a commit went through unconfirmed.
		if ended, err := tx.Change(`DELETE FROM inbox WHERE seq = $1`, r.seq); ended == 0 {
			return cmp.Or(err, errEnded)
		}
		messages = append(messages, r.message)
	}
	reply = conclude(reply, failure, messages...)
	if t.Message.Background {
		return t.g.Push(tx, t.User.ID, reply)
	}
	return t.g.Post(tx, reply)
}
