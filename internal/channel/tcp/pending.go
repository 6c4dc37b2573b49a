package tcp

import (
	"context"
	"slices"
	"sync"
	"time"

	"claw/internal/chat"
	"claw/internal/clock"
)

// answerTimeout is how long a client that has stopped sending is kept for its answers.
const answerTimeout = 15 * time.Minute

// A pending holds the ids of one connection's messages that have no answer yet.
type pending struct {
	mu       sync.Mutex
	ids      map[string]bool
	answered clock.Bell
}

func newPending() *pending { return &pending{ids: map[string]bool{}, answered: clock.NewBell()} }

func (p *pending) add(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ids[id] = true
}

// awaits reports whether a reply answers one of the messages.
func (p *pending) awaits(reply chat.Reply) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(reply.Answers, func(id string) bool { return p.ids[id] })
}

// remove takes out the messages that a reply answers.
func (p *pending) remove(reply chat.Reply) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, id := range reply.Answers {
		delete(p.ids, id)
	}
	p.answered.Ring()
}

func (p *pending) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.ids)
}

func (p *pending) empty() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.ids) == 0
}

// wait returns once every message has its answer.
func (p *pending) wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, errLate)
	defer cancel()
	for !p.empty() {
		if !p.answered.Wait(ctx) {
			return context.Cause(ctx)
		}
	}
	return nil
}
