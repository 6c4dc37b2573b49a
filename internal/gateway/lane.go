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
	"claw/internal/clock"
	"claw/internal/store"
)

// wake starts a conversation's lane, which works through its inbox rows in order, or has the running one look again.
func (g *Gateway) wake(conversation string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, running := g.lanes[conversation]; running {
		g.lanes[conversation] = true
	} else if g.open {
		g.lanes[conversation] = false
		g.working.Go(func() { g.runLane(conversation) })
	}
}

func (g *Gateway) runLane(conversation string) {
	for failures := 0; ; {
		more, err := g.claimAndWork(conversation)
		if err != nil && g.work.Err() == nil {
			failures++
			slog.Error("a conversation is held up", "error", err)
			more = clock.Sleep(g.work, clock.Backoff(failures, databaseRetry))
		} else {
			failures = 0
		}
		if !g.keepLane(conversation, more) {
			return
		}
	}
}

// keepLane reports whether a lane has more to do, and otherwise removes it.
func (g *Gateway) keepLane(conversation string, more bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	keep := g.open && (more || g.lanes[conversation])
	g.lanes[conversation] = false
	if !keep {
		delete(g.lanes, conversation)
	}
	return keep
}

// claimAndWork answers the conversation's first message, and reports whether others wait.
func (g *Gateway) claimAndWork(conversation string) (more bool, err error) {
	ctx, release, err := g.DB.Claim(g.work, "conversation "+conversation)
	if errors.Is(err, store.ErrClaimed) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	more, err = g.workOnFirst(ctx, conversation)
	release()
	if err == nil && !more && g.DB.Postgres() { // a gateway that met the claim has left its message to us
		rows, err := g.rows(g.work, conversation, 0, 1)
		return len(rows) > 0, err
	}
	return more, err
}

func (g *Gateway) workOnFirst(ctx context.Context, conversation string) (more bool, err error) {
	g.mu.Lock()
	stopsSeen := g.stopped
	g.mu.Unlock()
	rows, err := g.rows(ctx, conversation, 0, 2)
	if err != nil || len(rows) == 0 {
		return false, err
	}
	first := rows[0]
	turn, err := g.newTurn(ctx, first)
	if err != nil {
		return false, err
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
	slog.Debug("answered", "channel", turn.Message.From.Channel, "user", turn.User.ID, "took", time.Since(began), "failure", chat.FailureOf(err))
	return len(rows) > 1, turn.finish(ctx, reply, err)
}

// handle runs a turn's command, or gives the turn to the handler.
func (g *Gateway) handle(ctx context.Context, turn *Turn) (reply chat.Reply, err error) {
	defer action.Recover(&err)
	if leave, err := g.admission.enter(ctx, turn.Message.From.Channel, turn.User.ID); err == nil {
		defer leave()
	} // else it was stopped, which the handler must still see

	if command := g.Actions.Command(&turn.Call); command != nil {
		return runQueued(ctx, turn, command)
	}
	if err := g.Actions.Policy.Check(turn.User, access.Chat()); err != nil {
		return reply, err
	}
	defer turn.follow()()
	turn.fetchFiles(ctx)
	return g.handler(ctx, turn)
}
