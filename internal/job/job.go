// Package job runs what Claw does while nobody waits. Each run is a task: a
// row that records it, and a message in the inbox with a conversation of its
// own, which is thrown away once the result has gone to the user.
package job

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/gateway"
	"claw/internal/store"
	"claw/internal/text"
)

const (
	// MaxPrompt bounds, in bytes, a prompt that is kept to be run again and again.
	MaxPrompt = 8000
	// retention is how long the record of a finished task is kept.
	retention = 90 * 24 * time.Hour
)

// A Kind is one sort of background work.
type Kind struct {
	// Action labels its tasks and its spending.
	Action string
	// Permission is checked at each run, as it may have been taken away since.
	Permission   access.Permission
	Instructions string
	// Silence is the answer by which the model says that there is nothing to tell.
	Silence string
	// Name says which task a message is about.
	Name func(Task) string
	// Ended, if set, runs in the commit that ends a task.
	Ended func(*store.Tx, Task) error
}

// A Runner starts tasks, and sees them end.
type Runner struct {
	*gateway.Gateway
	// Alert sends a text to every paired chat.
	Alert func(tx *store.Tx, text string) error

	discard func(tx *store.Tx, conversation, space string) error
	kinds   map[chat.Purpose]Kind
	ended   store.Topic[int64]
}

// NewRunner returns a runner, and adds its middleware to g. discard deletes a conversation.
func NewRunner(g *gateway.Gateway, discard func(tx *store.Tx, conversation, space string) error) *Runner {
	r := &Runner{Gateway: g, discard: discard, kinds: map[chat.Purpose]Kind{}, ended: store.NewTopic[int64](g.DB, "task ended")}
	g.Use(r.supervise)
	return r
}

// Declare adds a kind, before the gateway runs.
func (r *Runner) Declare(kind Kind) { r.kinds[chat.Purpose(kind.Action)] = kind }

// An Order asks for one run.
type Order struct {
	UserID, Action     string
	ParentID, SourceID int64
	// Firing, if set, names the occasion. A second order for the same one is dropped.
	Firing        string
	Title, Prompt string
	Delivery
}

// Start records a task and puts it into the inbox, as part of tx. It returns 0 if the firing came before.
// After gateway.ErrQueueFull or ErrUnpaired, tx is as it was.
func (r *Runner) Start(tx *store.Tx, o Order) (id int64, err error) {
	if o.Origin, err = r.Current(tx, o.UserID, o.Origin); err != nil {
		return 0, err
	}
	if id, err = record(tx, o); err != nil {
		return 0, err
	}
	fresh, err := r.Submit(tx, o.UserID, chat.Message{
		ID: o.Firing, From: o.Chat, Group: o.Group, Sender: chat.Sender{Name: o.Speaker, DeviceID: o.DeviceID}, Text: o.Prompt,
		Purpose: chat.Purpose(o.Action), Background: true, Conversation: Task{ID: id}.conversation(), Ref: strconv.FormatInt(id, 10),
	})
	if !fresh {
		return 0, errors.Join(err, tx.Exec(`DELETE FROM tasks WHERE id = $1`, id))
	}
	return id, nil
}

func record(tx *store.Tx, o Order) (id int64, err error) {
	if err := tx.Exec(`DELETE FROM tasks WHERE id IN (SELECT id FROM tasks WHERE created_at < $1 AND ended_at > 0 ORDER BY created_at LIMIT 10)`,
		time.Now().Add(-retention).UnixMilli()); err != nil {
		return 0, err
	}
	return store.One(tx, store.Column[int64], `INSERT INTO tasks (user_id, parent_id, nested, action, source_id, status, created_at, title, delivery)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) RETURNING id`,
		o.UserID, o.ParentID, o.ParentID != 0, o.Action, o.SourceID, Pending, store.Now(), text.Line(text.Clean(o.Title), 120), store.JSON(o.Delivery))
}

func (t Task) conversation() string {
	if t.Action == Received {
		return t.Delivery.Conversation
	}
	return fmt.Sprint("task:", t.ID)
}

// Of returns the task of which a call is part, or store.ErrNotFound.
func (r *Runner) Of(reader store.Reader, call *action.Call) (Task, error) {
	if _, ours := r.kinds[call.Message.Purpose]; !ours {
		return Task{}, store.ErrNotFound
	}
	return Get(reader, call.User.ID, ParseID(call.Message.Ref))
}

// Halt stops a user's task and its subtasks.
func (r *Runner) Halt(ctx context.Context, userID string, id int64) error {
	return r.DB.Write(ctx, func(tx *store.Tx) error {
		task, err := Get(tx, userID, id)
		if err != nil {
			return err
		}
		subtasks, err := Subtasks(tx, userID, id)
		for _, t := range append(subtasks, task) {
			if err == nil && t.Ended.IsZero() {
				err = r.Stop(tx, gateway.Selection{Conversation: t.conversation()})
			}
		}
		return err
	})
}

// Wait returns a task once it has ended.
func (r *Runner) Wait(ctx context.Context, userID string, id int64) (Task, error) {
	bell := clock.NewBell()
	defer r.ended.Subscribe(func(ended int64) {
		if ended == id {
			bell.Ring()
		}
	})()
	defer r.DB.OnGap(bell.Ring)()
	for {
		task, err := Get(r.DB.Read(ctx), userID, id)
		if err != nil || !task.Ended.IsZero() {
			return task, err
		}
		if !bell.Wait(ctx) {
			return task, context.Cause(ctx)
		}
	}
}

// A Confirm asks the caller a question, and returns nil for a yes.
type Confirm func(ctx context.Context, call *action.Call, question string) error

// CheckStanding says why a call may not set up work that runs again and again. Background
// work never may, or it could breed. Only the owner marks an alert, and not through the model alone.
func CheckStanding(ctx context.Context, call *action.Call, prompt string, alert bool, confirm Confirm) error {
	switch {
	case call.Message.Background:
		return chat.Denied.Because("a background run cannot set this up; tell the user, who can ask for it in the chat")
	case len(prompt) > MaxPrompt:
		return fmt.Errorf("the prompt is longer than %d bytes; put the details into a file and name that", MaxPrompt)
	case alert && call.User.Rank < chat.Owner:
		return chat.Denied.Because("only the owner can mark an alert")
	case alert && call.ByModel:
		return confirm(ctx, call, "Set up an alert that goes to every paired chat, other people's too?\n"+prompt)
	}
	return nil
}

// ParseID reads an id as people and models write it. It returns 0, which no row has, for anything else.
func ParseID(typed string) (id int64) {
	id, _ = strconv.ParseInt(strings.TrimPrefix(strings.TrimSpace(typed), "#"), 10, 64)
	return id
}
