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

// An errand is a request for the gateway that runs a session's process.
type errand struct {
	ID, Gateway string
	Request     request

	// These are the Call's.
	User                chat.User
	From                chat.Address
	Conversation, Space string
	ByModel             bool
}

// A word ends an errand: with its result or, from its sender, by withdrawing it.
type word struct{ Said, Error string }

func (f *Feature) words(errandID string) store.Topic[word] {
	return store.NewTopic[word](f.db, "acp "+errandID)
}

// elsewhere reports whether a session's process, if it has one, runs on another gateway.
func (f *Feature) elsewhere(ctx context.Context, s session) bool {
	if s.gateway == f.db.Self() {
		return false
	}
	living, _ := f.db.Living(f.db.Read(ctx)) // taken for dead, it still has its lease
	return slices.Contains(living, s.gateway)
}

// forward has the session's gateway perform a request.
func (f *Feature) forward(ctx context.Context, s session, call *action.Call, r request) (string, error) {
	e := errand{rand.Text(), s.gateway, r, call.User, call.Message.From, call.Conversation, call.Space, call.ByModel}
	ctx, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	lost := failure("Claw lost touch with the gateway that runs %s. See /acp status, then try again.", s.driver)
	defer f.db.OnGap(func() { lose(lost) })()
	if !f.elsewhere(ctx, s) { // it died before the watch began
		return "", lost
	}
	results := make(chan word, 1)
	defer f.words(e.ID).Subscribe(func(w word) { results <- w })()
	f.errands.Broadcast(e)
	select {
	case result := <-results:
		if result.Error != "" {
			return "", errors.New(result.Error)
		}
		return result.Said, nil
	case <-ctx.Done():
		f.words(e.ID).Broadcast(word{})
		return "", context.Cause(ctx)
	}
}

func (f *Feature) serve(e errand) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if e.Gateway != f.db.Self() || f.life.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancelCause(f.life)
	unsubscribe := f.words(e.ID).Subscribe(func(word) { cancel(chat.Stopped) })
	unwatch := f.db.OnGap(func() { cancel(chat.Stopped) }) // its sender has given up, or died
	f.running.Go(func() {
		defer cancel(nil)
		defer unsubscribe()
		defer unwatch()
		call := &action.Call{User: e.User, Message: chat.Message{From: e.From}, Conversation: e.Conversation, Space: e.Space, ByModel: e.ByModel}
		said, err := f.perform(ctx, call, e.Request)
		if err != nil {
			f.words(e.ID).Broadcast(word{Error: err.Error()})
		} else {
			f.words(e.ID).Broadcast(word{Said: said})
		}
	})
}
