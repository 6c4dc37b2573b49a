// Package approval puts a running turn's question to a person, and waits. No answer means no.
package approval

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/store"
	"claw/internal/text"
)

// Patience is how long a question stays open.
const Patience = 10 * time.Minute

// maxQuestion keeps a question short enough to be read whole, since a yes covers all of it.
const maxQuestion = 12_000

// Errors of a question that got no yes.
var (
	ErrDenied   = errors.New("the user said no")
	ErrNoAnswer = errors.New("nobody answered within 10 minutes, which counts as no")
)

// A Question asks for a yes or, if it has options, for one of them.
type Question struct {
	Text    string
	Options []string
	// UserID is who must answer; the caller unless set.
	UserID string
}

// A Desk holds the open questions.
type Desk struct {
	gateway *gateway.Gateway
	answers store.Topic[answer]
}

type answer struct {
	Question int64
	Choice   int // -1 for no
}

// New returns a desk that asks through g.
func New(g *gateway.Gateway) *Desk { return &Desk{g, store.NewTopic[answer](g.DB, "answer")} }

// Confirm returns nil if the caller says yes.
func (d *Desk) Confirm(ctx context.Context, call *action.Call, question string) error {
	_, err := d.Ask(ctx, call, Question{Text: question})
	return err
}

// Ask returns the index of the chosen option, or 0 for a yes. It asks in the caller's chat
// if that is private and theirs to answer, else in the last private chat of whoever must.
func (d *Desk) Ask(ctx context.Context, call *action.Call, q Question) (choice int, err error) {
	if len(q.Text) > maxQuestion {
		return 0, fmt.Errorf("this needs approval, but is too long to be shown whole (over %d bytes)", maxQuestion)
	}
	if q.UserID == "" {
		q.UserID = call.User.ID
	}
	db := d.gateway.DB
	var asked atomic.Int64
	answers := make(chan answer, 1)
	defer d.answers.Subscribe(func(a answer) {
		if a.Question == asked.Load() {
			select {
			case answers <- a:
			default:
			}
		}
	})()

	var id int64
	if err := db.Write(ctx, func(tx *store.Tx) (err error) {
		if err := tx.Lock("questions " + q.UserID); err != nil {
			return err
		}
		id, err = store.One(tx, store.Column[int64], `INSERT INTO questions (gateway, user_id, text, options) VALUES ($1, $2, $3, $4) RETURNING id`,
			db.Self(), q.UserID, text.Clean(q.Text), store.JSON(q.Options))
		if err == nil {
			err = d.sweep(tx, q.UserID)
		}
		if err != nil {
			return err
		}
		asked.Store(id)
		reply := q.reply(id)
		if q.UserID == call.User.ID && call.Message.Group == "" {
			reply.To = call.Message.From
		}
		return d.gateway.Push(tx, q.UserID, reply)
	}); err != nil {
		return 0, err
	}
	// A row that a crash leaves behind cannot be answered, and goes with the user's next question.
	defer db.Exec(context.WithoutCancel(ctx), `DELETE FROM questions WHERE id = $1`, id) //nolint:errcheck

	select {
	case a := <-answers:
		if a.Choice < 0 {
			return 0, ErrDenied
		}
		return a.Choice, nil
	case <-time.After(Patience):
		return 0, ErrNoAnswer
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

func (q Question) reply(id int64) chat.Reply {
	deny := chat.Button{Label: "Deny", Command: fmt.Sprintf("/deny %d", id)}
	buttons := []chat.Button{{Label: "Approve", Command: fmt.Sprintf("/approve %d", id)}}
	if len(q.Options) > 0 {
		buttons = nil
		for i, option := range q.Options {
			buttons = append(buttons, chat.Button{Label: text.Line(option, 200), Command: fmt.Sprintf("/approve %d %d", id, i+1)})
		}
	}
	reply := chat.Reply{Text: visible(q.Text) + "\n", Buttons: append(buttons, deny)}
	for _, button := range reply.Buttons {
		reply.Text += "\n" + button.Label + ": " + button.Command
	}
	return reply
}

// visible spells out the characters that could hide or reorder a part of what is approved.
func visible(question string) string {
	var shown strings.Builder
	for _, r := range strings.ReplaceAll(question, "\r\n", "\n") {
		if unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
			fmt.Fprintf(&shown, `\u%04x`, r)
		} else {
			shown.WriteRune(r)
		}
	}
	return shown.String()
}

type verdict struct {
	ID     int64 `json:"id,omitempty"`
	Option int   `json:"option,omitempty"`
}

// Actions declares /approve and /deny.
func (d *Desk) Actions() []*action.Action {
	spec := func(name, usage, help string) action.Spec {
		return action.Spec{
			Name: name, Usage: usage, Help: help, Mode: action.Instant, Private: true,
			Permission: access.Permission{Name: "tools:approve", Rank: chat.Guest},
		}
	}
	return []*action.Action{
		action.New(spec("approve", "[ID [OPTION]]", "Say yes to the agent's question"), func(ctx context.Context, call *action.Call, v verdict) (any, error) {
			return d.answer(ctx, call, v, true)
		}),
		action.New(spec("deny", "[ID]", "Say no to the agent's question"), func(ctx context.Context, call *action.Call, v verdict) (any, error) {
			return d.answer(ctx, call, v, false)
		}),
	}
}

type open struct {
	id            int64
	gateway, text string
	options       []string
}

func (d *Desk) answer(ctx context.Context, call *action.Call, v verdict, yes bool) (said string, err error) {
	db := d.gateway.DB
	err = db.Write(ctx, func(tx *store.Tx) error {
		q, err := d.find(tx, call.User.ID, v.ID)
		if err != nil {
			return err
		}
		a := answer{Question: q.id, Choice: -1}
		switch said = "Denied."; {
		case yes && len(q.options) == 0:
			a.Choice, said = 0, "Approved."
		case yes && (v.Option < 1 || v.Option > len(q.options)):
			return fmt.Errorf("choose an option: /approve %d 1 to /approve %d %d", q.id, q.id, len(q.options))
		case yes:
			a.Choice, said = v.Option-1, "Chosen: "+q.options[v.Option-1]
		}
		tx.OnCommit(func() { d.answers.Publish(a) })
		return tx.Exec(`DELETE FROM questions WHERE id = $1`, q.id)
	})
	return said, err
}

func (d *Desk) waiting(r store.Reader, userID string) ([]open, error) {
	living, err := d.gateway.DB.Living(r)
	if err != nil {
		return nil, err
	}
	all, err := store.All(r, func(q *open) []any { return []any{&q.id, &q.gateway, &q.text, store.JSON(&q.options)} },
		`SELECT id, gateway, text, options FROM questions WHERE user_id = $1 ORDER BY id`, userID)
	return slices.DeleteFunc(all, func(q open) bool { return !slices.Contains(living, q.gateway) }), err
}

// Waiting returns the questions that a user has yet to answer, as they were sent.
func (d *Desk) Waiting(ctx context.Context, userID string) (replies []chat.Reply, err error) {
	all, err := d.waiting(d.gateway.DB.Read(ctx), userID)
	for _, q := range all {
		replies = append(replies, Question{Text: q.text, Options: q.options}.reply(q.id))
	}
	return replies, err
}

// sweep deletes the questions that crashes have left behind, as far as the user's oldest open one.
func (d *Desk) sweep(tx *store.Tx, userID string) error {
	all, err := d.waiting(tx, userID)
	if len(all) == 0 {
		return err
	}
	return tx.Exec(`DELETE FROM questions WHERE user_id = $1 AND id < $2`, userID, all[0].id)
}

// find returns a user's open question by its id, or their only one for 0.
func (d *Desk) find(tx *store.Tx, userID string, id int64) (open, error) {
	if err := tx.Lock("questions " + userID); err != nil {
		return open{}, err
	}
	all, err := d.waiting(tx, userID)
	if err != nil {
		return open{}, err
	}
	all = slices.DeleteFunc(all, func(q open) bool { return id != 0 && q.id != id })
	switch len(all) {
	case 0:
		return open{}, chat.Failed.Because("No such question is waiting for your answer.")
	case 1:
		return all[0], nil
	}
	lines := []string{"Several questions are waiting. Name one by its number:"}
	for _, q := range all {
		lines = append(lines, fmt.Sprintf("  %d: %s", q.id, text.Line(q.text, 100)))
	}
	return open{}, chat.Failed.Because(strings.Join(lines, "\n"))
}
