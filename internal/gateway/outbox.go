package gateway

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/store"
)

// A delivery is the notice that a chat has a new outbox row.
type delivery struct{ To chat.Address }

// Post puts a reply into the outbox, as part of tx.
func (g *Gateway) Post(tx *store.Tx, reply chat.Reply) error {
	if l := g.link(reply.To.Channel); l != nil {
		if keeper, ok := l.channel.(Keeper); ok {
			return keeper.Keep(tx, reply)
		}
	}
	if !g.wanted(reply) {
		return nil
	}
	tx.OnCommit(func() { g.posted.Publish(delivery{reply.To}) })
	return tx.Exec(`INSERT INTO outbox (channel, chat, reply, created_at) VALUES ($1, $2, $3, $4)`,
		reply.To.Channel, reply.To.Chat, store.JSON(reply), store.Now())
}

// wanted drops a reply with nothing in it, unless a client waits for the end of its message.
func (g *Gateway) wanted(reply chat.Reply) bool {
	if !reply.Empty() {
		return true
	}
	l := g.link(reply.To.Channel)
	return l != nil && l.host != nil && (len(reply.Answers) > 0 || reply.Hangup)
}

// Send is Post in a transaction of its own.
func (g *Gateway) Send(ctx context.Context, reply chat.Reply) error {
	return g.DB.Write(ctx, func(tx *store.Tx) error { return g.Post(tx, reply) })
}

// Push posts something that the user is not waiting for, to where Reach says.
// If that is not the chat that it was meant for, Unreached gets it too.
func (g *Gateway) Push(tx *store.Tx, userID string, reply chat.Reply) error {
	if reply.Empty() {
		return g.Post(tx, reply)
	}
	to, err := g.Reach(tx, userID, reply.To)
	if err == nil && g.Unreached != nil && (to != reply.To || !g.pushable(to)) {
		err = g.Unreached(tx, userID, reply)
	}
	if reply.To = to; err != nil || g.link(to.Channel) == nil {
		return err
	}
	return g.Post(tx, reply)
}

// Reach is where something meant for a user's chat goes: there if it can be pushed to, else to their
// last-used chat that can, else there after all, to wait. A private chat that they have unpaired is never it.
func (g *Gateway) Reach(r store.Reader, userID string, to chat.Address) (chat.Address, error) {
	devices, err := g.Directory.Devices(r, userID)
	if err != nil {
		return chat.Address{}, err
	}
	if l := g.link(to.Channel); l != nil && l.host == nil {
		grouper, _ := l.channel.(Grouper)
		_, keeps := l.channel.(Keeper)
		account, _, _ := strings.Cut(to.Chat, ":")
		paired := slices.ContainsFunc(devices, func(d access.Device) bool {
			return d.Channel == to.Channel && (d.Chat == to.Chat || grouper != nil && d.Chat == account)
		})
		if !paired && !keeps && (grouper == nil || !grouper.IsGroup(to.Chat)) {
			to = chat.Address{}
		}
	}
	if g.pushable(to) {
		return to, nil
	}
	for _, device := range devices {
		if g.pushable(device.Address()) {
			return device.Address(), nil
		}
	}
	return to, nil
}

func (g *Gateway) pushable(to chat.Address) bool {
	l := g.link(to.Channel)
	return l != nil && to.Chat != "" && (l.host == nil || l.host.Holds(to.Chat) || g.presence.elsewhere(to))
}

// Announce posts a reply to every private chat of a user, or of everyone for "", except those on one channel.
func (g *Gateway) Announce(tx *store.Tx, userID string, reply chat.Reply, exceptChannel string) error {
	devices, err := g.Directory.Devices(tx, userID)
	if err != nil {
		return err
	}
	told := map[chat.Address]bool{}
	for _, device := range devices {
		reply.To = device.Address()
		if device.Chat == "" || device.Channel == exceptChannel || g.link(device.Channel) == nil || told[reply.To] {
			continue
		}
		told[reply.To] = true
		if err := g.Post(tx, reply); err != nil {
			return err
		}
	}
	return nil
}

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
