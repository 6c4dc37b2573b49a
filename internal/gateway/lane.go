package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
)

// A lane works through one conversation's inbox rows, in order.
type lane struct {
	conversation string
	woken        bool // rows may have come since it last looked; guarded by Gateway.mu
}

// A row is a stored message.
type row struct {
	seq              int64
	userID, deviceID string
	message          chat.Message
	started, stopped bool
}

func (g *Gateway) wake(conversation string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if l := g.lanes[conversation]; l != nil {
		l.woken = true
	} else if g.open {
		l = &lane{conversation: conversation}
		g.lanes[conversation] = l
		g.working.Go(func() { g.runLane(l) })
	}
}

func (g *Gateway) runLane(l *lane) {
	for failures := 0; ; {
		more, err := g.claimAndWork(l)
		if err != nil && g.work.Err() == nil {
			failures++
			slog.Error("a conversation is held up", "error", err)
			more = sleep(g.work, min(backoff(failures), 5*time.Second), nil)
		} else {
			failures = 0
		}
		g.mu.Lock()
		if !g.open || !more && !l.woken {
			delete(g.lanes, l.conversation)
			g.mu.Unlock()
			return
		}
		l.woken = false
		g.mu.Unlock()
	}
}

// claimAndWork answers the conversation's first message, and reports whether others wait.
func (g *Gateway) claimAndWork(l *lane) (more bool, err error) {
	ctx, release, err := g.DB.Claim(g.work, "conversation "+l.conversation)
	if errors.Is(err, store.ErrClaimed) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	more, err = g.workOnFirst(ctx, l)
	release()
	if err == nil && !more && g.DB.Postgres() { // a gateway that met the claim has left its message to us
		rows, err := g.rows(g.work, l.conversation, 0, 1)
		return len(rows) > 0, err
	}
	return more, err
}

func (g *Gateway) rows(ctx context.Context, conversation string, after int64, limit int) ([]row, error) {
	return store.All(g.DB.Read(ctx), func(r *row) []any {
		return []any{&r.seq, &r.userID, &r.deviceID, store.JSON(&r.message), &r.started, &r.stopped}
	}, `SELECT seq, user_id, device_id, message, started, stopped FROM inbox WHERE conversation = $1 AND seq > $2 ORDER BY seq LIMIT $3`,
		conversation, after, limit)
}

func (g *Gateway) workOnFirst(ctx context.Context, l *lane) (more bool, err error) {
	g.mu.Lock()
	stopsSeen := g.stopped
	g.mu.Unlock()
	rows, err := g.rows(ctx, l.conversation, 0, 2)
	if err != nil || len(rows) == 0 {
		return false, err
	}
	first := rows[0]
	user, err := g.Directory.User(ctx, first.userID)
	if err != nil {
		return false, err
	}
	turn := &Turn{Call: *newCall(user, first.deviceID, first.message), ID: first.seq, Resumed: first.started, Model: user.Model, g: g, rows: rows[:1:1]}
	if first.started { // so were those that joined it
		later, err := g.rows(ctx, l.conversation, first.seq, MaxQueued)
		if err != nil {
			return false, err
		}
		for _, r := range later {
			if r.started {
				turn.rows = append(turn.rows, r)
			}
		}
	}

	g.mu.Lock()
	if g.stopped != stopsSeen { // the row may have been stopped since it was read
		g.mu.Unlock()
		return true, nil
	}
	runCtx, r := g.register(ctx, &turn.Call, first.seq)
	g.mu.Unlock()
	defer g.unregister(r)
	if first.stopped {
		r.cancel(chat.Stopped)
	}

	began := time.Now()
	reply, err := g.handle(runCtx, turn)
	if ctx.Err() != nil {
		return false, context.Cause(ctx)
	}
	if err != nil {
		err = cmp.Or(context.Cause(runCtx), err)
	}
	if store.Unavailable(err) { // nothing is wrong with the message: take it up again as after a crash
		return false, err
	}
	slog.Debug("answered", "channel", turn.Message.From.Channel, "user", user.ID, "took", time.Since(began), "failure", chat.FailureOf(err))
	return len(rows) > 1, g.finish(ctx, turn, reply, err)
}

// handle runs a turn's command, or gives the turn to the handler.
func (g *Gateway) handle(ctx context.Context, turn *Turn) (reply chat.Reply, err error) {
	defer action.Recover(&err)
	if leave, err := g.admission.enter(ctx, turn.Message.From.Channel, turn.User.ID); err == nil {
		defer leave()
	} // else it was stopped, which the handler must still see

	if command := g.Actions.Command(&turn.Call); command != nil {
		if !command.Repeatable {
			if turn.Resumed {
				return reply, chat.Failed.Because("Claw was interrupted while it ran /" + command.Name + ", and did not run it again. It may have taken effect.")
			}
			if err := turn.Commit(ctx, nil); err != nil {
				return reply, err
			}
		}
		if command.Streams {
			defer turn.follow()()
			turn.Progress = turn.Emit
		}
		return runCommand(ctx, &turn.Call, command)
	}
	if err := g.Actions.Policy.Check(turn.User, access.Chat()); err != nil {
		return reply, err
	}
	defer turn.follow()()
	g.fetchFiles(ctx, turn)
	return g.handler(ctx, turn)
}

// finish commits the turn's last writes, its reply and the end of its messages, all at once.
func (g *Gateway) finish(ctx context.Context, turn *Turn, reply chat.Reply, failure error) error {
	var messages []chat.Message
	for _, r := range turn.rows {
		messages = append(messages, r.message)
	}
	commit := func(reply chat.Reply, writes []func(*store.Tx) error) error {
		return g.persist(ctx, 2, func(tx *store.Tx) error {
			for _, write := range writes {
				if err := write(tx); err != nil {
					return err
				}
			}
			for _, r := range turn.rows {
				// A row is gone if its user was removed, or if a commit went through unconfirmed.
				if ended, err := tx.Change(`DELETE FROM inbox WHERE seq = $1`, r.seq); ended == 0 {
					return cmp.Or(err, errEnded)
				}
			}
			if turn.Message.Background {
				return g.Push(tx, turn.User.ID, reply)
			}
			return g.Post(tx, reply)
		})
	}
	err := commit(conclude(reply, failure, messages...), turn.atEnd)
	if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrLeaseLost) && !errors.Is(err, errEnded) {
		// Writes that can never succeed must not wedge the conversation.
		slog.Error("cannot store a turn", "error", err)
		err = commit(conclude(reply, errors.New("the answer could not be stored; the gateway's log has the cause"), messages...), nil)
	}
	if errors.Is(err, errEnded) {
		g.posted.Publish(delivery{turn.Message.From})
		return nil
	}
	return err
}

var errEnded = errors.New("the message has already ended")
