package a2a

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
)

// briefWait bounds a request that waits for no task.
const briefWait = 20 * time.Second

func mayUse() access.Permission   { return access.Permission{Name: "a2a:use", Rank: chat.Owner} }
func mayTrust() access.Permission { return access.Permission{Name: "a2a:trust", Rank: chat.Owner} }

// Actions declares /a2a and the tool. The command has four subcommands more, which decide whom to trust.
func (f *Feature) Actions() []*action.Action {
	return []*action.Action{
		action.New(action.Spec{
			Name: "a2a", Help: "Work with other agents", Usage: "[status|peers|tasks|pair|ping|submit|resume|cancel|trust|untrust|token|grant] …",
			Permission: mayUse(), Further: []access.Permission{mayTrust()}, Mode: action.Aside,
		}, func(ctx context.Context, call *action.Call, c command) (any, error) {
			c.repeatable = c.is("submit")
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

func (f *Feature) do(ctx context.Context, call *action.Call, r request) (any, error) {
	if !f.Config.Enabled {
		return nil, errDisabled
	}
	// Whatever the policy allows, work that came from a peer starts none elsewhere: no ring of agents can keep itself going.
	if _, err := peerOfUser(f.db.Read(ctx), call.User.ID); err == nil {
		return nil, chat.Denied.Because("A task from another agent cannot use A2A itself.")
	} else if !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	if r.is("submit", "resume", "cancel") {
		return f.doTask(ctx, call, r)
	}
	ctx, cancel := f.limitWait(ctx, r)
	defer cancel()
	switch r.Action {
	case "pair":
		self, err := f.nodeState(ctx)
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

// doTask is submit, resume and cancel.
func (f *Feature) doTask(ctx context.Context, call *action.Call, r request) (any, error) {
	p, err := findPeer(f.db.Read(ctx), r.Peer)
	if err != nil {
		return nil, err
	}
	var t *task
	if !r.is("submit") {
		if t, err = findTask(f.db.Read(ctx), p, r.TaskID); err != nil {
			return nil, err
		}
	}
	o := order{Feature: f, call: call, peer: p, request: r}
	switch r.Action {
	case "submit":
		t, err = o.submit(ctx, "")
	case "resume":
		t, err = o.resume(ctx, t)
	case "cancel":
		t, err = o.cancel(ctx, t)
	}
	if err != nil {
		return nil, err
	}
	return taskResult{r.Action, p.Alias, t.ID, snapshotOf(t)}, nil
}

// A timeoutError is the cause with which a context ends when the wait for a peer is over.
type timeoutError time.Duration

func (e timeoutError) Error() string { return "no answer within " + time.Duration(e).String() }

// limitWait bounds a request's wait for its peer.
func (f *Feature) limitWait(ctx context.Context, r request) (context.Context, context.CancelFunc) {
	limit := f.Config.Wait.Duration
	if !r.is("submit", "resume") {
		limit = min(limit, briefWait)
	}
	limit = cmp.Or(time.Duration(r.Timeout)*time.Second, limit)
	return context.WithTimeoutCause(ctx, limit, timeoutError(limit))
}
