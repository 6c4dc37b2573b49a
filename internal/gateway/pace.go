package gateway

import (
	"context"
	"maps"
	"sync"

	"golang.org/x/time/rate"
)

// burst is how many sends may go without a pause.
const burst = 3

// pace keeps a channel within its service's limits. A nil pace has none.
type pace struct {
	pacer Pacer

	mu      sync.Mutex
	overall *rate.Limiter
	chats   map[string]*rate.Limiter
}

func newPace(pacer Pacer) *pace {
	perChat, overall := pacer.Pace("")
	if perChat == 0 && overall == 0 {
		return nil
	}
	return &pace{pacer: pacer, overall: rate.NewLimiter(rate.Every(overall), burst), chats: map[string]*rate.Limiter{}}
}

func (p *pace) of(chatID string) *rate.Limiter {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.chats[chatID] == nil {
		if len(p.chats)%1024 == 0 { // a limiter that has rested is as good as a new one
			maps.DeleteFunc(p.chats, func(_ string, l *rate.Limiter) bool { return l.Tokens() >= burst })
		}
		perChat, _ := p.pacer.Pace(chatID)
		p.chats[chatID] = rate.NewLimiter(rate.Every(perChat), burst)
	}
	return p.chats[chatID]
}

// wait reports whether ctx outlived the wait for the next send.
func (p *pace) wait(ctx context.Context, chatID string) bool {
	if p == nil {
		return ctx.Err() == nil
	}
	return p.of(chatID).Wait(ctx) == nil && p.overall.Wait(ctx) == nil
}

// spare takes a send for a preview, if that leaves one for the reply.
func (p *pace) spare(chatID string) bool {
	if p == nil {
		return true
	}
	own := p.of(chatID)
	return own.Tokens() >= 2 && p.overall.Tokens() >= 2 && own.Allow() && p.overall.Allow()
}
