package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
)

// Actions declares /acp, which is also the tool, and /btw.
func (f *Feature) Actions() []*action.Action {
	permission := access.Permission{Name: "acp:control", Rank: chat.Owner}
	return []*action.Action{
		action.New(action.Spec{
			Name: "acp", Help: "Drive a coding agent from this chat",
			Usage:   "attach [driver] [--cwd PATH] [--mode MODE] [--session ID] | detach | status | close | cancel | mode agent|plan|ask | model list|ID | steer [--stay-attached] MESSAGE | btw QUESTION",
			Tool:    "Drive a coding agent: attach, then steer gives it message as a task and returns its answer. While attached it gets the user's messages.",
			Dormant: !f.config.ACP.Configured(), Permission: permission, Private: true, Ordered: true,
		}, f.run),
		action.New(action.Spec{
			Name: "btw", Usage: "QUESTION", Help: "Ask the coding agent a side question; it then goes on with its task",
			Permission: permission, Private: true, Mode: action.Aside,
		}, func(ctx context.Context, call *action.Call, args btwArguments) (any, error) {
			return f.run(ctx, call, request{Action: "btw", Message: args.Question})
		}),
	}
}

type btwArguments struct {
	Question string `json:"question" cmd:"rest"`
}

func (f *Feature) run(ctx context.Context, call *action.Call, r request) (any, error) {
	if !fromOwner(call) {
		return nil, chat.Denied.Because("A coding agent takes orders only from the owner, in a private chat.")
	}
	// An agent need not ask before it acts, so the model must before it sets one to work or widens its mode.
	if call.ByModel && r.is("attach", "steer", "btw", "mode") {
		question := "Let Claw do this with a coding agent, which works outside the workspace?\n"
		if s, err := f.session(ctx, call.Conversation); err == nil {
			question = fmt.Sprintf("Let Claw do this with %s, which works in %s?\n", s.driver, s.folder)
		} else if !r.is("attach") {
			return nil, err
		}
		if err := f.desk.Confirm(ctx, call, question+action.ForModel(r)); err != nil {
			return nil, err
		}
	}
	said, err := f.perform(ctx, call, r)
	return chat.Reply{Text: said, Markdown: r.is("steer", "btw")}, err
}

// perform carries out a request on whichever gateway should.
func (f *Feature) perform(ctx context.Context, call *action.Call, r request) (string, error) {
	if r.is("cancel") && f.localAgent(call.Conversation).interrupt() {
		return "Cancelling the agent's turn.", nil
	}
	s, err := f.session(ctx, call.Conversation)
	switch none := errors.Is(err, errNoSession); {
	case none && r.is("status"):
		return err.Error(), nil
	case none && r.is("attach", "close"): // an agent that is still starting has no session yet
		return f.performHere(ctx, call, r, s)
	case err != nil:
		return "", err
	case !f.elsewhere(ctx, s):
		return f.performHere(ctx, call, r, s)
	case r.is("steer") && f.moveHere(ctx, s, call): // a turn can be streamed only from where its agent runs
		return f.performHere(ctx, call, r, s)
	}
	return f.forward(ctx, s, call, r)
}

func (f *Feature) performHere(ctx context.Context, call *action.Call, r request, s session) (string, error) {
	switch r.Action {
	case "attach":
		return f.attach(ctx, call, r, s)
	case "detach":
		return "Detached from " + s.driver + ". Messages go to Claw; /acp attach takes the session up again.", f.setAttached(ctx, s, false)
	case "status":
		return "ACP Session\n" + describe(s, f.localAgent(s.conversation)), nil
	case "close":
		return f.close(ctx, call.Conversation)
	case "release": // only Claw itself asks for this
		return "", f.release(s)
	case "cancel":
		return s.driver + " is not working on anything.", nil
	}
	if r.is("btw") && !s.attached && f.localAgent(s.conversation).state() != running {
		return "", failure("The session is detached. Attach first: /acp attach")
	}
	a, err := f.agentFor(ctx, call, s)
	if errors.Is(err, errCannotLoad) {
		return "", failure("%w. /acp attach starts a new one; /acp close gives the chat back to Claw.", err)
	} else if err != nil {
		return "", err
	}
	return a.do(ctx, call, r, s)
}

// do carries out a request that needs the agent itself.
func (a *agent) do(ctx context.Context, call *action.Call, r request, s session) (said string, err error) {
	switch {
	case r.listsModels():
		return a.listModels(), nil
	case r.is("steer"):
		return a.steer(ctx, call, r, s)
	case r.is("btw"):
		said, err = a.btw(ctx, call, r.Message)
	case r.is("model"):
		err = a.set(ctx, "model", r.Model)
		said = "Model: " + alias(a.currentSettings().model.current)
	case r.is("mode"):
		err = a.set(ctx, "mode", r.Mode)
		mode := a.currentSettings().mode.current
		said = "Mode: " + mode
		if !strings.EqualFold(mode, r.Mode) {
			said += " (" + s.driver + "'s nearest to " + r.Mode + ")"
		}
	}
	// What the agent did stands, even if the request was stopped.
	saveErr := a.f.db.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error { return a.saveState(tx, s.conversation) })
	return said, cmp.Or(err, saveErr)
}

func (a *agent) steer(ctx context.Context, call *action.Call, r request, s session) (string, error) {
	said, err := a.work(ctx, call, r.Message)
	ctx = context.WithoutCancel(ctx) // what the agent did stands, even if its turn was stopped
	if s.attached != r.StayAttached {
		err = cmp.Or(err, a.f.setAttached(ctx, s, r.StayAttached))
		if s.attached {
			said += "\n\n(Detached: messages go to Claw. /acp attach takes the session up again.)"
		}
	}
	saveErr := a.f.db.Write(ctx, func(tx *store.Tx) error {
		if call.ByModel || err != nil {
			return a.saveState(tx, s.conversation)
		}
		return cmp.Or(a.saveState(tx, s.conversation), a.f.note(tx, call, s.driver, r.Message, said))
	})
	return said, cmp.Or(err, saveErr)
}
