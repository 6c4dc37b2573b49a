package login

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
)

func mayLogIn() access.Permission {
	return access.Permission{Name: "security:login", Rank: chat.Member}
}

// Actions declares /login, and /start, which Telegram sends when a chat is opened or a deep link followed.
func (d *Desk) Actions() []*action.Action {
	return []*action.Action{
		action.New(action.Spec{
			Name: "login", Usage: "CODE [confirm|deny]", Help: "Sign in the command line or browser that shows this code",
			Bare: looksLikeCode, Mode: action.Instant, Private: true, Permission: mayLogIn(),
		}, d.login),
		action.New(action.Spec{Name: "start", Help: "Greet", Hidden: true, Mode: action.Instant}, d.greet),
	}
}

// looksLikeCode keeps "login problems" for the agent.
func looksLikeCode(call *action.Call) bool {
	words := strings.Fields(call.Message.Text)
	return len(words) > 1 && strings.Index(words[1], "-") == 4 && len(words[1]) == 9
}

type loginArgs struct {
	Code   string `json:"code"`
	Answer string `json:"answer,omitempty" enum:"confirm,deny"`
}

func (d *Desk) login(ctx context.Context, call *action.Call, args loginArgs) (any, error) {
	code := strings.ToUpper(strings.ReplaceAll(args.Code, "-", ""))
	var reply chat.Reply
	err := d.db.Write(ctx, func(tx *store.Tx) error {
		if err := tx.Lock("login " + code); err != nil {
			return err
		}
		l, err := find(tx, "code", code)
		if errors.Is(err, store.ErrNotFound) || err == nil && (l.confirmed || l.userID != "" && l.userID != call.User.ID) {
			return chat.Failed.Because("No login is waiting with that code. A code works once, for five minutes.")
		} else if err != nil {
			return err
		}
		tx.OnCommit(func() { d.changed.Publish(l.hash) })
		switch {
		case args.Answer == "deny":
			reply = chat.Reply{Text: "Denied. Nothing was signed in."}
			return tx.Exec(`DELETE FROM logins WHERE hash = $1`, l.hash)
		case args.Answer == "confirm" && l.userID != "": // only after the question, or one crafted link would do it all
			reply = chat.Reply{Text: fmt.Sprintf("Signed in %q. /devices lists it, and /unpair signs it out.", l.client)}
			return tx.Exec(`UPDATE logins SET confirmed = TRUE WHERE hash = $1`, l.hash)
		}
		reply = l.question(call.User, display(code))
		return tx.Exec(`UPDATE logins SET user_id = $2 WHERE hash = $1`, l.hash, call.User.ID)
	})
	return reply, err
}

func (l login) question(user chat.User, code string) chat.Reply {
	confirm, deny := "/login "+code+" confirm", "/login "+code+" deny"
	return chat.Reply{
		Text: fmt.Sprintf("Sign in %q, at the address %s, as %s?\nIt gets all your rights, files and credits. "+
			"Confirm only if you started this yourself, and it shows the code %s.\n\nConfirm: %s\nDeny: %s", l.client, l.address, user.Name, code, confirm, deny),
		Buttons: []chat.Button{{Label: "Confirm", Command: confirm}, {Label: "Deny", Command: deny}},
	}
}

type startArgs struct {
	Code string `json:"code,omitempty"`
}

func (a *startArgs) Refine(spec *action.Spec) {
	if a.Code != "" {
		spec.Permission, spec.Private = mayLogIn(), true
	}
}

func (d *Desk) greet(ctx context.Context, call *action.Call, args startArgs) (any, error) {
	switch {
	case args.Code != "":
		return d.login(ctx, call, loginArgs{Code: args.Code})
	case call.User.Rank == chat.Stranger:
		return "Hello! This is a private Claw agent. To talk to it, ask its owner for a pairing code, then send: verify CODE", nil
	}
	return "Hello! I am Claw, your agent. Just write to me; /help lists the commands.", nil
}
