package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/text"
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
		}, func(ctx context.Context, call *action.Call, args sideQuestion) (any, error) {
			return f.run(ctx, call, request{Action: "btw", Message: args.Question})
		}),
	}
}

type sideQuestion struct {
	Question string `json:"question" cmd:"rest"`
}

type request struct {
	Action       string `json:"action" enum:"attach,detach,status,close,cancel,mode,model,steer,btw"`
	Driver       string `json:"driver,omitempty"`
	Cwd          string `json:"cwd,omitempty"`
	Mode         string `json:"mode,omitempty"`
	Session      string `json:"session,omitempty"`
	Model        string `json:"model,omitempty" help:"or list"`
	Message      string `json:"message,omitempty"`
	StayAttached bool   `json:"stayAttached,omitempty"`
}

func (r *request) Parse(words *action.Words) (err error) {
	r.Action, err = words.Next()
	switch r.Action = cmp.Or(strings.ToLower(r.Action), "status"); r.Action {
	case "attach":
		return r.parseAttach(words)
	case "mode":
		r.Mode, err = phrase(words)
	case "model":
		r.Model, err = phrase(words)
	case "steer":
		ahead := *words // a message may begin with a dash too
		if flag, _ := ahead.Flag(); strings.HasPrefix(flag, "stay") {
			if !slices.Contains([]string{"stay-attached", "stay–attached", "stay—attached"}, flag) {
				return fmt.Errorf("there is no flag --%s", text.Line(flag, 40))
			}
			*words, r.StayAttached = ahead, true
		}
		fallthrough
	case "btw":
		r.Message = words.Rest()
	}
	return err
}

func (r *request) parseAttach(words *action.Words) (err error) {
	flags := map[string]*string{"cwd": &r.Cwd, "mode": &r.Mode, "session": &r.Session, "model": &r.Model}
	for err == nil && !words.Done() {
		switch name, isFlag := words.Flag(); {
		case !isFlag && r.Driver != "":
			return nil // the grammar refuses what is left
		case !isFlag:
			r.Driver, err = words.Next()
		case flags[name] == nil:
			return fmt.Errorf("there is no flag --%s", text.Line(name, 40))
		default:
			read := words.Next
			if name == "cwd" {
				read = func() (string, error) { return phrase(words) }
			}
			if *flags[name], err = read(); err == nil && *flags[name] == "" {
				return fmt.Errorf("--%s needs a value", name)
			}
		}
	}
	return err
}

// phrase takes the words up to the next flag, so that a name with spaces needs no quotes.
func phrase(words *action.Words) (string, error) {
	var taken []string
	for !words.Done() {
		if _, isFlag := new(*words).Flag(); isFlag {
			break
		}
		word, err := words.Next()
		if err != nil {
			return "", err
		}
		taken = append(taken, word)
	}
	return strings.Join(taken, " "), nil
}

func (r *request) Check() error {
	switch {
	case r.Action == "mode" && r.Mode == "":
		return errors.New("name a mode: agent, plan or ask")
	case r.prompts() && strings.TrimSpace(r.Message) == "":
		return errors.New(r.Action + " needs a message")
	case len(r.Driver)+len(r.Cwd)+len(r.Mode)+len(r.Session)+len(r.Model) > 8000:
		return errors.New("an argument is longer than any name or path")
	}
	return nil
}

func (r *request) prompts() bool { return r.Action == "steer" || r.Action == "btw" }

func (r *request) lists() bool {
	return r.Action == "model" && (r.Model == "" || strings.EqualFold(r.Model, "list"))
}

// Refine lets past the queue what must work while the agent does.
func (r *request) Refine(spec *action.Spec) {
	if r.lists() || slices.Contains([]string{"status", "cancel", "close", "btw"}, r.Action) {
		spec.Mode = action.Aside
	}
	spec.Streams = r.Action == "steer"
}

func (f *Feature) run(ctx context.Context, call *action.Call, r request) (any, error) {
	if !fromOwner(call) {
		return nil, chat.Denied.Because("A coding agent takes orders only from the owner, in a private chat.")
	}
	// An agent need not ask before it acts, so the model must before it sets one to work or widens its mode.
	if call.ByModel && (r.prompts() || r.Action == "attach" || r.Action == "mode") {
		question := "Let Claw do this with a coding agent, which works outside the workspace?\n"
		if s, err := f.session(ctx, call.Conversation); err == nil {
			question = fmt.Sprintf("Let Claw do this with %s, which works in %s?\n", s.driver, s.folder)
		} else if r.Action != "attach" {
			return nil, err
		}
		if err := f.desk.Confirm(ctx, call, question+action.ForModel(r)); err != nil {
			return nil, err
		}
	}
	said, err := f.perform(ctx, call, r)
	return chat.Reply{Text: said, Markdown: r.prompts()}, err
}

// perform carries out a request on whichever gateway should.
func (f *Feature) perform(ctx context.Context, call *action.Call, r request) (string, error) {
	s, err := f.session(ctx, call.Conversation)
	switch {
	case errors.Is(err, errNoSession) && r.Action == "status":
		return err.Error(), nil
	case r.Action == "cancel" && f.present(call.Conversation).interrupt():
		return "Cancelling the agent's turn.", nil
	case errors.Is(err, errNoSession) && (r.Action == "attach" || r.Action == "close"):
	case err != nil:
		return "", err
	case f.elsewhere(ctx, s):
		// A session moves to where its turn runs, to be streamed from there. One that cannot move is served where it is.
		if r.Action != "steer" {
			return f.forward(ctx, s, call, r)
		} else if _, err := f.forward(ctx, s, call, request{Action: "release"}); err != nil && f.elsewhere(ctx, s) {
			return f.forward(ctx, s, call, r)
		}
	}

	switch r.Action {
	case "attach":
		return f.attach(ctx, call, r, s)
	case "detach":
		return "Detached from " + s.driver + ". Messages go to Claw; /acp attach takes the session up again.", f.route(ctx, s, false)
	case "status":
		return "ACP Session\n" + describe(s, f.present(s.conversation)), nil
	case "close":
		return f.close(ctx, call.Conversation)
	case "release":
		return "", f.release(s)
	case "cancel":
		return s.driver + " is not working on anything.", nil
	}
	if r.Action == "btw" && !s.attached && f.present(s.conversation).state() != "running" {
		return "", failure("The session is detached. Attach first: /acp attach")
	}
	a, err := f.wake(ctx, call, s)
	if errors.Is(err, errCannotLoad) {
		return "", failure("%w. /acp attach starts a new one; /acp close gives the chat back to Claw.", err)
	} else if err != nil {
		return "", err
	}
	return a.do(ctx, call, r, s)
}

// route says whether the chat's messages go to the agent.
func (f *Feature) route(ctx context.Context, s session, attached bool) error {
	_, err := f.db.Exec(ctx, `UPDATE acp_sessions SET attached = $2 WHERE conversation = $1`, s.conversation, attached)
	return err
}

// do carries out a request that needs the agent itself.
func (a *agent) do(ctx context.Context, call *action.Call, r request, s session) (said string, err error) {
	switch {
	case r.lists():
		return a.listModels(), nil
	case r.Action == "model":
		err = a.set(ctx, "model", r.Model)
		said = "Model: " + alias(a.current().model.current)
	case r.Action == "mode":
		err = a.set(ctx, "mode", r.Mode)
		if said = "Mode: " + a.current().mode.current; !strings.EqualFold(said, "Mode: "+r.Mode) {
			said += " (" + s.driver + "'s nearest to " + r.Mode + ")"
		}
	case r.Action == "btw":
		said, err = a.btw(ctx, call, r.Message)
	default:
		said, err = a.work(ctx, call, r.Message)
	}
	// What the agent did stands, even if its turn was stopped.
	ctx = context.WithoutCancel(ctx)
	if r.Action == "steer" && s.attached != r.StayAttached {
		if err = cmp.Or(err, a.f.route(ctx, s, r.StayAttached)); s.attached {
			said += "\n\n(Detached: messages go to Claw. /acp attach takes the session up again.)"
		}
	}
	return said, cmp.Or(err, a.f.db.Write(ctx, func(tx *store.Tx) error {
		if r.Action == "steer" && !call.ByModel && err == nil {
			return cmp.Or(a.remember(tx, s.conversation), a.f.note(tx, call, s.driver, r.Message, said))
		}
		return a.remember(tx, s.conversation)
	}))
}
