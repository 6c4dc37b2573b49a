package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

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
			Name: "login", Usage: "CODE [confirm PIN|deny]", Help: "Sign in the command line or browser that shows this code",
			Bare: looksLikeCode, Mode: action.Instant, Private: true, Permission: mayLogIn(),
		}, d.login),
		action.New(action.Spec{Name: "start", Help: "Greet", Hidden: true, Mode: action.Instant}, d.greet),
	}
}

// looksLikeCode keeps "login problems" for the agent.
func looksLikeCode(call *action.Call) bool {
	words := strings.Fields(call.Message.Text)
	if len(words) < 2 {
		return false
	}
	code := undisplay(words[1])
	return isCode(code) && strings.EqualFold(words[1], display(code))
}

type loginArgs struct {
	Code   string `json:"code"`
	Answer string `json:"answer,omitempty" enum:"confirm,deny"`
	PIN    string `json:"pin,omitempty"`
}

var errNoLogin = chat.Failed.Because("No login is waiting with that code. A code works once, for five minutes.")

func (d *Desk) login(ctx context.Context, call *action.Call, args loginArgs) (any, error) {
	var reply chat.Reply
	err := d.db.Write(ctx, func(tx *store.Tx) error {
		l, err := openTo(tx, call.User.ID, undisplay(args.Code))
		if err != nil {
			return err
		}
		tx.OnCommit(func() { d.changed.Publish(l.key) })
		switch {
		case args.Answer == "deny":
			reply = chat.Reply{Text: "Denied. Nothing was signed in."}
			return tx.Exec(`UPDATE logins SET expires_at = $2 WHERE hash = $1`, l.key, store.Now())
		case args.Answer == "confirm" && (l.pin == "" || !strings.EqualFold(args.PIN, l.pin)):
			return chat.Refused.Because("That PIN is missing or wrong. Send /login " + display(l.code) + " to see it, and what you would sign in.")
		case args.Answer == "confirm":
			reply = chat.Reply{Text: fmt.Sprintf("Signed in %q. /devices lists it, and /unpair signs it out.", l.label())}
			if l.address == "" { // nothing shows whether a client waits with this long code
				reply.Text = "Confirmed. If a program still waits with that code, it is signed in: /devices lists it, and /unpair signs it out."
			}
			return tx.Exec(`UPDATE logins SET confirmed = TRUE WHERE hash = $1`, l.key)
		}
		l.pin = cmp.Or(l.pin, newCode(pinLength))
		reply = l.question(call.User)
		return tx.Exec(`UPDATE logins SET user_id = $2, pin = $3 WHERE hash = $1`, l.key, call.User.ID, l.pin)
	})
	return reply, err
}

// openTo returns the login of a code, if the user may still answer it. That of a long code is recorded only now.
func openTo(tx *store.Tx, userID, code string) (login, error) {
	if !isCode(code) {
		return login{}, errNoLogin
	}
	if err := tx.Lock("login " + code); err != nil {
		return login{}, err
	}
	l, err := find(tx, code)
	unknown, anothers := errors.Is(err, store.ErrNotFound), l.userID != "" && l.userID != userID
	switch {
	case unknown && len(code) == longLength:
		l = login{key: code, code: code, expires: time.Now().Add(life)}
		return l, record(tx, l)
	case err != nil && !unknown:
		return l, err
	case unknown || anothers || l.confirmed || l.over():
		return l, errNoLogin
	}
	return l, nil
}

func (l login) question(user chat.User) chat.Reply {
	what := fmt.Sprintf("%q, at the address %s,", l.label(), l.address)
	if l.address == "" {
		what = "a program whose name and address Claw does not know,"
	}
	code := display(l.code)
	confirm, deny := "/login "+code+" confirm "+l.pin, "/login "+code+" deny"
	return chat.Reply{
		Text: fmt.Sprintf("Sign in %s as %s?\nIt gets all your rights, files and credits. "+
			"Confirm only if you started this yourself, and it shows the code %s.\n\nConfirm: %s\nDeny: %s", what, user.Name, code, confirm, deny),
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
