package job

import (
	"cmp"
	"context"
	"errors"

	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/store"
)

// Received is the action of a task that another agent sent.
const Received = "agent_task_received"

// Witness is middleware that records the turns of a purpose among the owner's tasks, as Received, and leaves them as they are.
func (r *Runner) Witness(purpose chat.Purpose) func(gateway.Handler) gateway.Handler {
	return func(next gateway.Handler) gateway.Handler {
		return func(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
			if turn.Message.Purpose != purpose {
				return next(ctx, turn)
			}
			var t Task
			if err := r.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) (err error) {
				t.ID, err = r.witness(tx, turn)
				return err
			}); err != nil {
				return chat.Reply{}, err
			}
			reply, err := next(ctx, turn)
			if err != nil {
				err = cmp.Or(context.Cause(ctx), err)
			}
			t.conclude(reply, err)
			turn.AtEnd(func(tx *store.Tx) error { return r.save(tx, t, false) })
			return reply, err
		}
	}
}

// witness returns a turn's task, which an attempt before a crash may have recorded.
func (r *Runner) witness(tx *store.Tx, turn *gateway.Turn) (int64, error) {
	owner := r.Directory.OwnerID()
	id, err := store.One(tx, store.Column[int64], `SELECT id `+unfinished, owner, Received, turn.ID)
	if !errors.Is(err, store.ErrNotFound) {
		return id, err
	}
	if id, err = record(tx, Order{
		UserID: owner, Action: Received, SourceID: turn.ID, Title: turn.Message.Sender.Name + ": " + turn.Message.Text,
		Delivery: Delivery{Origin: Origin{Conversation: turn.Conversation}},
	}); err != nil {
		return 0, err
	}
	return id, begin(tx, id)
}
