// Package approval puts a running turn's question to a person, and waits. No answer means no.
package approval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/store"
	"claw/internal/text"
)

// Patience is how long a question stays open.
const Patience = 10 * time.Minute

// MaxQuestion keeps a question short enough to be read whole, since a yes covers all of it.
const MaxQuestion = 12_000

const (
	maxOptions = 50
	maxLabel   = 200 // bytes
)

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
	Choice   int // an option's index, 0 for a yes, or denied
}

const denied = -1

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
	if len(q.Text) > MaxQuestion {
		return 0, fmt.Errorf("this needs approval, but is too long to be shown whole (over %d bytes)", MaxQuestion)
	}
	if len(q.Options) > maxOptions {
		return 0, fmt.Errorf("the question has more than %d options", maxOptions)
	}
	q.UserID = cmp.Or(q.UserID, call.User.ID)
	var id atomic.Int64
	choices := make(chan int, 1)
	defer d.answers.Subscribe(func(a answer) {
		if a.Question == id.Load() {
			select {
			case choices <- a.Choice:
			default:
			}
		}
	})()

	db := d.gateway.DB
	if err := db.Write(ctx, func(tx *store.Tx) error {
		stored, err := d.insert(tx, q)
		if err != nil {
			return err
		}
		id.Store(stored)
		return d.send(tx, call, q.UserID, q.reply(stored))
	}); err != nil {
		return 0, err
	}
	// A row that a crash leaves behind cannot be answered, and goes with the user's next question.
	defer db.Exec(context.WithoutCancel(ctx), `DELETE FROM questions WHERE id = $1`, id.Load()) //nolint:errcheck

	select {
	case choice := <-choices:
		if choice == denied {
			return 0, ErrDenied
		}
		return choice, nil
	case <-time.After(Patience):
		return 0, ErrNoAnswer
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// insert stores a question. It deletes those that crashes have left behind, as far as the user's oldest open one.
func (d *Desk) insert(tx *store.Tx, q Question) (id int64, err error) {
	if err := lock(tx, q.UserID); err != nil {
		return 0, err
	}
	id, err = store.One(tx, store.Column[int64], `INSERT INTO questions (gateway, user_id, text, options) VALUES ($1, $2, $3, $4) RETURNING id`,
		d.gateway.DB.Self(), q.UserID, text.Clean(q.Text), store.JSON(q.Options))
	if err != nil {
		return 0, err
	}
	all, err := d.pending(tx, q.UserID)
	if len(all) == 0 {
		return id, err
	}
	return id, tx.Exec(`DELETE FROM questions WHERE user_id = $1 AND id < $2`, q.UserID, all[0].id)
}

func (d *Desk) send(tx *store.Tx, call *action.Call, userID string, reply chat.Reply) error {
	if userID == call.User.ID && call.Message.Group == "" {
		reply.To = call.Message.From
	}
	if !call.Message.Background && d.gateway.Holds(reply.To) { // its client waits for this very turn
		return d.gateway.Post(tx, reply)
	}
	return d.gateway.Push(tx, userID, reply)
}

func lock(tx *store.Tx, userID string) error { return tx.Lock("questions " + userID) }

// A row is a stored question.
type row struct {
	Question
	id      int64
	gateway string
}

// pending lists a user's questions whose gateway still waits, oldest first.
func (d *Desk) pending(r store.Reader, userID string) ([]row, error) {
	living, err := d.gateway.DB.Living(r)
	if err != nil {
		return nil, err
	}
	all, err := store.All(r, func(q *row) []any { return []any{&q.id, &q.gateway, &q.Text, store.JSON(&q.Options)} },
		`SELECT id, gateway, text, options FROM questions WHERE user_id = $1 ORDER BY id`, userID)
	return slices.DeleteFunc(all, func(q row) bool { return !slices.Contains(living, q.gateway) }), err
}

// Waiting returns the questions that a user has yet to answer, as they were sent.
func (d *Desk) Waiting(ctx context.Context, userID string) (replies []chat.Reply, err error) {
	all, err := d.pending(d.gateway.DB.Read(ctx), userID)
	for _, q := range all {
		replies = append(replies, q.reply(q.id))
	}
	return replies, err
}

func (q Question) reply(id int64) chat.Reply {
	buttons := q.buttons(id)
	return chat.Reply{Text: visible(q.Text) + "\n\n" + inWords(buttons), Buttons: buttons}
}

// buttons has one for each option, and then the one that denies.
func (q Question) buttons(id int64) (buttons []chat.Button) {
	for i, option := range q.Options {
		buttons = append(buttons, chat.Button{Label: visible(text.Line(option, maxLabel)), Command: fmt.Sprintf("/approve %d %d", id, i+1)})
	}
	if len(q.Options) == 0 {
		buttons = append(buttons, chat.Button{Label: "Approve", Command: fmt.Sprintf("/approve %d", id)})
	}
	return append(buttons, chat.Button{Label: "Deny", Command: fmt.Sprintf("/deny %d", id)})
}

func inWords(buttons []chat.Button) string {
	var lines []string
	for _, button := range buttons {
		lines = append(lines, button.Label+": "+button.Command)
	}
	return strings.Join(lines, "\n")
}

// visible spells out the characters that could hide or reorder a part of what is approved.
func visible(question string) string {
	var shown strings.Builder
	for _, r := range strings.ReplaceAll(question, "\r\n", "\n") {
		ordinary := r == '\n' || r == '\t' || unicode.Is(unicode.Join_Control, r) // emoji and some scripts need the joiners
		if unicode.In(r, unicode.Cc, unicode.Cf) && !ordinary {
			fmt.Fprintf(&shown, `\u%04x`, r)
		} else {
			shown.WriteRune(r)
		}
	}
	return shown.String()
}
