package approval

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/text"
)

type verdict struct {
	ID     int64 `json:"id,omitempty"`
	Option int   `json:"option,omitempty"` // counted from 1
}

// Actions declares /approve and /deny.
func (d *Desk) Actions() []*action.Action {
	command := func(name, usage, help string, yes bool) *action.Action {
		return action.New(action.Spec{
			Name: name, Usage: usage, Help: help, Mode: action.Instant, Private: true,
			Permission: access.Permission{Name: "tools:approve", Rank: chat.Guest},
		}, func(ctx context.Context, call *action.Call, v verdict) (any, error) {
			return d.answer(ctx, call, v, yes)
		})
	}
	return []*action.Action{
		command("approve", "[ID [OPTION]]", "Say yes to the agent's question", true),
		command("deny", "[ID]", "Say no to the agent's question", false),
	}
}

func (d *Desk) answer(ctx context.Context, call *action.Call, v verdict, yes bool) (said string, err error) {
	err = d.gateway.DB.Write(ctx, func(tx *store.Tx) error {
		q, err := d.find(tx, call.User.ID, v.ID)
		if err != nil {
			return err
		}
		a := answer{Question: q.id, Choice: denied}
		said = "Denied."
		if yes {
			if a.Choice, said, err = q.choose(v.Option); err != nil {
				return err
			}
		}
		tx.OnCommit(func() { d.answers.Publish(a) })
		return tx.Exec(`DELETE FROM questions WHERE id = $1`, q.id)
	})
	return said, err
}

// choose is what a yes with an option's number comes to. An only option needs none.
func (q row) choose(number int) (choice int, said string, err error) {
	buttons := q.buttons(q.id)
	switch {
	case len(q.Options) == 0:
		return 0, "Approved.", nil
	case len(q.Options) == 1 && number == 0:
		number = 1
	case number < 1 || number > len(q.Options):
		return 0, "", chat.Failed.Because("Choose an option:\n" + inWords(buttons))
	}
	return number - 1, "Chosen: " + buttons[number-1].Label, nil
}

// find returns a user's open question by its id, or their only one for 0.
func (d *Desk) find(tx *store.Tx, userID string, id int64) (row, error) {
	if err := lock(tx, userID); err != nil {
		return row{}, err
	}
	all, err := d.pending(tx, userID)
	if err != nil {
		return row{}, err
	}
	all = slices.DeleteFunc(all, func(q row) bool { return id != 0 && q.id != id })
	switch len(all) {
	case 0:
		return row{}, chat.Failed.Because("No such question is waiting for your answer.")
	case 1:
		return all[0], nil
	}
	lines := []string{"Several questions are waiting. Name one by its number:"}
	for _, q := range all {
		lines = append(lines, fmt.Sprintf("  %d: %s", q.id, visible(text.Line(q.Text, 100))))
	}
	return row{}, chat.Failed.Because(strings.Join(lines, "\n"))
}
