package acp

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
)

// A forwarded request is for the gateway that runs a session's process.
type forwarded struct {
	ID, Gateway string
	Request     request

	// These are the Call's.
	User                chat.User
	From                chat.Address
	Conversation, Space string
	ByModel             bool
}

// An ending is a forwarded request's result or, from its sender, its withdrawal.
type ending struct{ Said, Error string }

func (f *Feature) endingOf(r forwarded) store.Topic[ending] {
	return store.NewTopic[ending](f.db, "acp "+r.ID)
}

// elsewhere reports whether a session's process, if it has one, runs on another gateway.
func (f *Feature) elsewhere(ctx context.Context, s session) bool {
	if s.gateway == f.db.Self() {
		return false
	}
	living, _ := f.db.Living(f.db.Read(ctx)) // taken for dead, it still has its lease
	return slices.Contains(living, s.gateway)
}

// moveHere has another gateway give up a session, and reports whether this one may now run it.
func (f *Feature) moveHere(ctx context.Context, s session, call *action.Call) bool {
	_, err := f.forward(ctx, s, call, request{Action: "release"})
	return err == nil || !f.elsewhere(ctx, s)
}

// forward has the session's gateway perform a request.
func (f *Feature) forward(ctx context.Context, s session, call *action.Call, r request) (string, error) {
	sent := forwarded{
		ID: rand.Text(), Gateway: s.gateway, Request: r,
		User: call.User, From: call.Message.From, Conversation: call.Conversation, Space: call.Space, ByModel: call.ByModel,
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	lost := failure("Claw lost touch with the gateway that runs %s. See /acp status, then try again.", s.driver)
	defer f.db.OnGap(func() { cancel(lost) })()
	if !f.elsewhere(ctx, s) { // it died before the watch began
		return "", lost
	}
	results := make(chan ending, 1)
	defer f.endingOf(sent).Subscribe(func(result ending) { results <- result })()
	f.forwards.Broadcast(sent)
	select {
	case result := <-results:
		if result.Error != "" {
			return "", errors.New(result.Error)
		}
		return result.Said, nil
	case <-ctx.Done():
		f.endingOf(sent).Broadcast(ending{})
		return "", context.Cause(ctx)
	}
}

func (f *Feature) serveForwarded(r forwarded) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r.Gateway != f.db.Self() || f.life.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancelCause(f.life)
	unsubscribe := f.endingOf(r).Subscribe(func(ending) { cancel(chat.Stopped) })
	unwatch := f.db.OnGap(func() { cancel(chat.Stopped) }) // its sender has given up, or died
	f.running.Go(func() {
		defer cancel(nil)
		defer unsubscribe()
		defer unwatch()
		call := &action.Call{User: r.User, Message: chat.Message{From: r.From}, Conversation: r.Conversation, Space: r.Space, ByModel: r.ByModel}
		said, err := f.perform(ctx, call, r.Request)
		if err != nil {
			f.endingOf(r).Broadcast(ending{Error: err.Error()})
		} else {
			f.endingOf(r).Broadcast(ending{Said: said})
		}
	})
}
