package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/store"
	"claw/internal/text"
)

const (
	// maxResult bounds what a task's record keeps of its result. The chat gets all of it.
	maxResult = 16_000
	// quietAfterTrouble is how long a schedule, a subscription or the heartbeat keeps the same failure to itself.
	quietAfterTrouble = 12 * time.Hour
)

// supervise is the middleware that keeps a task's record, and delivers its result in place of a reply.
func (r *Runner) supervise(next gateway.Handler) gateway.Handler {
	return func(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
		kind, ours := r.kinds[turn.Message.Purpose]
		if !ours {
			return next(ctx, turn)
		}
		reply, err := r.attempt(ctx, kind, turn, next)
		if store.Unavailable(err) { // the gateway will take the turn up again
			return reply, err
		} else if err != nil {
			err = cmp.Or(context.Cause(ctx), err)
		}
		turn.AtEnd(func(tx *store.Tx) error { return r.end(tx, kind, turn, reply, err) })
		return chat.Reply{}, nil
	}
}

func (r *Runner) attempt(ctx context.Context, kind Kind, turn *gateway.Turn, next gateway.Handler) (reply chat.Reply, err error) {
	defer action.Recover(&err)
	if err := r.Actions.Policy.Check(turn.User, kind.Permission); err != nil {
		return reply, err
	}
	if ctx.Err() == nil {
		if err := r.DB.Write(ctx, func(tx *store.Tx) error { return begin(tx, ParseID(turn.Message.Ref)) }); err != nil {
			return reply, err
		}
	}
	turn.Instructions = append(turn.Instructions, kind.Instructions)
	return next(ctx, turn)
}

func begin(tx *store.Tx, id int64) error {
	return tx.Exec(`UPDATE tasks SET status = $2, started_at = $3 WHERE id = $1 AND started_at = 0`, id, Running, store.Now())
}

func (r *Runner) end(tx *store.Tx, kind Kind, turn *gateway.Turn, reply chat.Reply, failure error) error {
	if err := r.discard(tx, turn.Conversation, turn.Space); err != nil {
		return err
	}
	t, err := r.Of(tx, &turn.Call)
	if errors.Is(err, store.ErrNotFound) { // its user has been removed
		return nil
	} else if err != nil {
		return err
	}
	if silent(reply.Text, kind.Silence) {
		reply.Text = ""
	}
	t.conclude(reply, failure)
	message, err := describe(tx, kind, t)
	if err != nil {
		return err
	}
	if err := r.save(tx, t, failure != nil && message != ""); err != nil {
		return err
	}
	if message != "" {
		t.Delivery.Alert = t.Delivery.Alert && failure == nil // why it failed is the owner's business
		if err := r.Tell(tx, t.UserID, t.Delivery, message); err != nil {
			return err
		}
	}
	if kind.Ended == nil {
		return nil
	}
	return kind.Ended(tx, t)
}

func (t *Task) conclude(reply chat.Reply, failure error) {
	t.Status, t.Ended, t.Failure = Failed, time.Now(), chat.FailureOf(failure)
	t.Cost, t.Tokens = reply.Usage.Cost.Dollars(), reply.Usage.Prompt()+reply.Usage.Output
	switch t.Failure {
	case "":
		t.Status, t.Result = Completed, reply.Text
	case chat.Stopped:
		t.Error = "Stopped."
	default:
		t.Error = text.Head(text.Clean(failure.Error()), 1000)
	}
}

// save records a task's end, and whether the user was told of its failure.
func (r *Runner) save(tx *store.Tx, t Task, reported bool) error {
	tx.OnCommit(func() { r.ended.Publish(t.ID) })
	return tx.Exec(`UPDATE tasks SET status = $2, ended_at = $3, failure = $4, error = $5, result = $6, reported = $7, cost = $8, tokens = $9 WHERE id = $1`,
		t.ID, t.Status, store.Time(&t.Ended), string(t.Failure), t.Error, text.Head(t.Result, maxResult), reported, int64(chat.USD(t.Cost)), t.Tokens)
}

// describe is what the user hears of a task that has ended, if anything.
func describe(tx *store.Tx, kind Kind, t Task) (string, error) {
	switch {
	case t.Failure == chat.Stopped:
		return "", nil
	case t.Failure == "" && t.Result == "" && kind.Silence == "":
		return kind.Name(t) + " has ended without a result.", nil
	case t.Failure == "" && t.Result == "":
		return "", nil
	case t.Failure == "":
		return kind.Name(t) + ":\n\n" + t.Result, nil
	}
	message := fmt.Sprintf("%s failed: %s\n\nIt was: %s", kind.Name(t), t.Error, t.Title)
	if kind.Silence == "" { // it runs once
		return message, nil
	}
	told, err := store.One(tx, store.Column[int], `SELECT COUNT(*) FROM tasks
		WHERE reported AND user_id = $1 AND ended_at > $2 AND action = $3 AND source_id = $4 AND failure = $5`,
		t.UserID, t.Ended.Add(-quietAfterTrouble).UnixMilli(), t.Action, t.SourceID, string(t.Failure))
	if told > 0 {
		return "", err
	}
	return message, err
}
