package gateway

import (
	"context"
	"crypto/rand"

	"claw/internal/chat"
)

// Bounds on the replies that wait in memory for one chat.
const (
	slowDownAt = 64  // a Host's client is made to wait
	dropAt     = 256 // further ones are dropped
)

// Say sends a reply without storing it, so it may hold a secret, and is lost in a crash.
func (g *Gateway) Say(ctx context.Context, reply chat.Reply) {
	if !g.wanted(reply) {
		return
	}
	if sent := g.relay(relay{To: reply.To, Reply: &reply}); sent != nil {
		select {
		case <-sent:
		case <-ctx.Done():
		}
	}
}

// A relay is something passing for a chat, on its way to the gateway that reaches it.
type relay struct {
	To      chat.Address `json:"to"`
	Event   *chat.Event  `json:"event,omitempty"`
	Preview *string      `json:"preview,omitempty"`
	Reply   *chat.Reply  `json:"reply,omitempty"`
}

func (g *Gateway) relay(r relay) (wait <-chan struct{}) {
	l := g.link(r.To.Channel)
	here := l != nil && l.reaches(r.To.Chat)
	if g.DB.Postgres() && (!here || r.Reply == nil && g.presence.elsewhere(r.To)) {
		g.relayed.Broadcast(r)
	}
	if !here {
		return nil
	}
	return g.show(r)
}

// show hands a relay to its channel. If replies pile up, it returns a channel that closes when this one is sent.
func (g *Gateway) show(r relay) (wait <-chan struct{}) {
	if r.Event != nil {
		if l := g.link(r.To.Channel); l != nil {
			l.channel.(Watcher).Watch(r.To.Chat, *r.Event)
		}
		return nil
	}
	g.dispatch(r.To, func(c *courier) {
		if r.Preview != nil {
			c.preview = r.Preview
			return
		}
		if len(c.passing) >= dropAt {
			return
		}
		p := parcel{reply: *r.Reply}
		p.reply.ID = rand.Text()
		if len(c.passing) >= slowDownAt && c.link.host != nil {
			p.sent = make(chan struct{})
			wait = p.sent
		}
		c.passing = append(c.passing, p)
	})
	return wait
}
