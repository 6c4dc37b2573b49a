package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/p2p"
	"claw/internal/store"
	"claw/internal/text"
)

func mayUse() access.Permission   { return access.Permission{Name: "a2a:use", Rank: chat.Owner} }
func mayTrust() access.Permission { return access.Permission{Name: "a2a:trust", Rank: chat.Owner} }

// Actions declares /a2a and the tool. The command has four subcommands more, which decide whom to trust.
func (f *Feature) Actions() []*action.Action {
	return []*action.Action{
		action.New(action.Spec{
			Name: "a2a", Help: "Work with other agents", Usage: "[status|peers|tasks|pair|ping|submit|resume|cancel|trust|untrust|token|grant] …",
			Permission: mayUse(), Further: []access.Permission{mayTrust()}, Mode: action.Aside,
		}, func(ctx context.Context, call *action.Call, c command) (any, error) {
			c.typed = c.is("submit")
			return f.do(ctx, call, c.request)
		}),
		action.New(action.Spec{
			Name: "a2a", Tool: "Give tasks to other agents. resume waits again, or answers with message.",
			Permission: mayUse(), Dormant: !f.Config.Enabled,
		}, func(ctx context.Context, call *action.Call, r request) (any, error) {
			result, err := f.do(ctx, call, r)
			return action.ForModel(result), err
		}),
	}
}

// A request is the tool's arguments, and what the command's words come to.
type request struct {
	Action  string `json:"action" enum:"status,peers,tasks,pair,ping,submit,resume,cancel"`
	Filter  string `json:"filter,omitempty"`
	Peer    string `json:"peer,omitempty"`
	Message string `json:"message,omitempty"`
	File    string `json:"file,omitempty"`
	TaskID  string `json:"taskId,omitempty"`
	Timeout int    `json:"timeoutSeconds,omitempty"`

	typed bool // a submit that is all of its message, so that the message stands for the task
}

// usages has the form of each subcommand.
func usages() map[string]string {
	return map[string]string{
		"status": "", "pair": "", "ping": "PEER", "cancel": "PEER TASK",
		"peers":  "[" + strings.Join(filters("peers"), "|") + "]",
		"tasks":  "[" + strings.Join(filters("tasks"), "|") + "] [peer PEER]",
		"submit": "PEER [--file PATH] [--timeout SECONDS] MESSAGE", "resume": "PEER TASK [--timeout SECONDS] [MESSAGE]",
		"trust": "ALIAS PAYLOAD, or ALIAS URL [TOKEN]", "untrust": "ALIAS", "token": "ALIAS", "grant": "ALIAS guest|member",
	}
}

func filters(of string) []string {
	if of == "peers" {
		return []string{"all", "connected", "trusted", "authorized", "discovered", "relayed", "disconnected"}
	}
	return []string{"all", "active", "resumable", "failed", "inbound", "outbound"}
}

func (r *request) is(actions ...string) bool { return slices.Contains(actions, r.Action) }

// Check implements action.Checker.
func (r *request) Check() error {
	r.Filter, r.Message = cmp.Or(strings.ToLower(strings.TrimSpace(r.Filter)), "all"), strings.TrimSpace(r.Message)
	missing := func(what string) error {
		return fmt.Errorf("%s is required: %s %s", what, r.Action, usages()[r.Action])
	}
	switch {
	case r.is("peers", "tasks") && !slices.Contains(filters(r.Action), r.Filter):
		return fmt.Errorf("unknown filter %q; the filters for %s are: %s", text.Line(r.Filter, 40), r.Action, strings.Join(filters(r.Action), ", "))
	case r.Peer == "" && !r.is("status", "peers", "tasks", "pair"):
		return missing("peer")
	case r.TaskID == "" && r.is("resume", "cancel"):
		return missing("taskId")
	case r.Message == "" && r.is("trust"):
		return missing("a payload or a URL")
	case r.Message == "" && (r.is("submit") || r.File != ""):
		return missing("message")
	case r.Timeout < 0 || r.Timeout > 24*60*60:
		return errors.New("the timeout must be from 1 to 86400 seconds")
	}
	return nil
}

// A command is /a2a as typed.
type command struct{ request }

// Parse implements action.Parser.
func (c *command) Parse(words *action.Words) (err error) {
	next := func() (word string) {
		if err == nil {
			word, err = words.Next()
		}
		return word
	}
	c.Action = cmp.Or(strings.ToLower(next()), "status")
	if _, known := usages()[c.Action]; !known {
		return fmt.Errorf("unknown subcommand %q", text.Line(c.Action, 40))
	}
	if c.is("status", "pair") {
		return err
	}
	if c.is("peers", "tasks") {
		for err == nil && !words.Done() {
			switch word := strings.ToLower(next()); {
			case word == "list":
			case word == "peer" && c.is("tasks") && !words.Done():
				c.Peer = next()
			case c.Filter == "":
				c.Filter = word
			default:
				return fmt.Errorf("unexpected %q", text.Line(word, 40))
			}
		}
		return err
	}
	if c.Peer = next(); c.is("resume", "cancel") {
		c.TaskID = next()
	}
	for err == nil {
		unread := *words
		switch flag, _ := words.Flag(); {
		case flag == "file" && c.is("submit", "resume"):
			c.File = next()
		case flag == "timeout":
			if c.Timeout, _ = strconv.Atoi(next()); c.Timeout <= 0 {
				return errors.New("--timeout takes a number of seconds")
			}
		default: // any other is part of the message
			if *words = unread; c.is("submit", "resume", "trust", "grant") {
				c.Message = words.Rest()
			}
			return nil
		}
	}
	return err
}

// Refine implements action.Refiner.
func (c *command) Refine(spec *action.Spec) {
	if c.is("trust", "untrust", "token", "grant") { // these stay out of the queue, which would store a token
		spec.Permission, spec.Private = mayTrust(), true
	} else if c.Message != "" {
		spec.Mode, spec.Repeatable = action.Queued, c.is("submit")
	}
}

func (f *Feature) do(ctx context.Context, call *action.Call, r request) (any, error) {
	if !f.Config.Enabled {
		return nil, ErrDisabled
	}
	// Whatever the policy allows, work that came from a peer starts none elsewhere: no ring of agents can keep itself going.
	if _, err := peerOfUser(f.db.Read(ctx), call.User.ID); err == nil {
		return nil, chat.Denied.Because("A task from another agent cannot use A2A itself.")
	} else if !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	if r.is("submit", "resume", "cancel") {
		return f.work(ctx, call, r)
	}
	ctx, cancel := f.wait(ctx, r)
	defer cancel()
	switch r.Action {
	case "pair":
		self, err := f.look(ctx)
		return pairResult{r.Action, self.Peer, self.Payload()}, err
	case "ping":
		return f.ping(ctx, r.Peer)
	case "trust":
		return f.trust(ctx, strings.ToLower(r.Peer), r.Message)
	case "untrust":
		return f.untrust(ctx, r.Peer)
	case "token":
		return f.token(ctx, strings.ToLower(r.Peer))
	case "grant":
		return f.grant(ctx, r.Peer, r.Message)
	}
	return f.inspect(ctx, r)
}

// A patience is the cause with which a context ends when the wait for a peer is over.
type patience time.Duration

func (p patience) Error() string { return "no answer within " + time.Duration(p).String() }

// wait bounds a request's wait for its peer.
func (f *Feature) wait(ctx context.Context, r request) (context.Context, context.CancelFunc) {
	limit := cmp.Or(time.Duration(r.Timeout)*time.Second, f.Config.Wait.Duration)
	if r.Timeout == 0 && !r.is("submit", "resume") {
		limit = min(limit, 20*time.Second)
	}
	return context.WithTimeoutCause(ctx, limit, patience(limit))
}

// work is submit, resume and cancel.
func (f *Feature) work(ctx context.Context, call *action.Call, r request) (any, error) {
	p, err := findPeer(f.db.Read(ctx), r.Peer)
	if err != nil {
		return nil, err
	}
	var t *task
	if r.is("submit") {
		t, err = f.submit(ctx, call, p, r, "")
	} else if t, err = findTask(f.db.Read(ctx), p, r.TaskID); err != nil {
		return nil, err
	} else if r.is("resume") {
		t, err = f.resume(ctx, call, p, t, r)
	} else {
		t, err = f.cancel(ctx, call, p, t, r)
	}
	if err != nil {
		return nil, err
	}
	return taskResult{r.Action, p.Alias, t.ID, snapshotOf(t)}, nil
}

// ping needs no trust, so it also takes the id of a peer that has only been seen.
func (f *Feature) ping(ctx context.Context, name string) (any, error) {
	p, err := findPeer(f.db.Read(ctx), name)
	if errors.As(err, new(unknownPeer)) {
		if state, _ := f.look(ctx); !state.Met[name].Seen.IsZero() {
			p, err = peer{ID: name, Alias: name}, nil
		}
	}
	if err == nil {
		_, err = f.remote(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	var answer p2p.Pong
	if p.overP2P() {
		answer, err = f.pingOverP2P(ctx, p)
	} else {
		began := time.Now()
		_, err = f.meetOverHTTP(ctx, p.URL, p.Token)
		answer.Latency = time.Since(began)
	}
	if ctx.Err() != nil {
		return nil, blame(p.Alias, context.Cause(ctx))
	}
	return pingResult{"ping", p.Alias, pong{p.ID, true, answer.Latency.Round(time.Microsecond).String(), answer.Relayed, "pong"}}, err
}

func (f *Feature) pingOverP2P(ctx context.Context, p peer) (answer p2p.Pong, err error) {
	link, err := f.network.ready(ctx)
	if err != nil {
		return answer, err
	}
	if answer, err = p2p.Ping.Do(ctx, link, p2p.Peer{ID: p.ID, Addrs: p.Addrs}); err != nil {
		err = blame(p.Alias, err)
	}
	return answer, err
}
