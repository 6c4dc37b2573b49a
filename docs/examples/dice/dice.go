// Package dice rolls dice, for people and for the model.
package dice

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
)

// Action declares the command /roll and the tool roll.
func Action() *action.Action {
	return action.New(action.Spec{
		Name: "roll", Usage: "SIDES", Help: "Roll a die",
		Tool:       "Roll a fair die.",
		Permission: access.Permission{Name: "games:roll", Rank: chat.Guest},
		Mode:       action.Instant,
	}, roll)
}

type arguments struct {
	Sides int `json:"sides" help:"2 or more"`
}

func (a arguments) Check() error {
	if a.Sides < 2 {
		return errors.New("a die has at least 2 sides")
	}
	return nil
}

type result struct {
	Player string `json:"player"`
	Rolled int    `json:"rolled"`
}

func (r result) String() string { return fmt.Sprintf("%s rolled %d.", r.Player, r.Rolled) }

func roll(_ context.Context, call *action.Call, args arguments) (any, error) {
	return result{call.User.Name, 1 + rand.IntN(args.Sides)}, nil
}
