package gateway

import (
	"context"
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
	if err != nil || g.link(to.Channel) == nil {
		return err
	}
	reply.To = to
	return g.Post(tx, reply)
}

// Reach is where something meant for a user's chat goes: there if it can be pushed to, else to their
// last-used chat that can, else there after all, to wait. A private chat that they have unpaired is never it.
func (g *Gateway) Reach(r store.Reader, userID string, to chat.Address) (chat.Address, error) {
	devices, err := g.Directory.Devices(r, userID)
	if err != nil {
		return chat.Address{}, err
	}
	if g.unpaired(to, devices) {
		to = chat.Address{}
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

// unpaired reports whether a chat is a private one on an outside service, and none of these devices'.
func (g *Gateway) unpaired(to chat.Address, devices []access.Device) bool {
	l := g.link(to.Channel)
	if l == nil || l.host != nil {
		return false
	}
	if _, keeps := l.channel.(Keeper); keeps {
		return false
	}
	account := to.Chat
	if grouper, ok := l.channel.(Grouper); ok {
		if grouper.IsGroup(to.Chat) {
			return false
		}
		account, _, _ = strings.Cut(to.Chat, ":") // without its topic
	}
	return !slices.ContainsFunc(devices, func(d access.Device) bool {
		return d.Channel == to.Channel && (d.Chat == to.Chat || d.Chat == account)
	})
}

// Holds reports whether a client is connected to a chat here, if only until it has its answer.
func (g *Gateway) Holds(to chat.Address) bool {
	l := g.link(to.Channel)
	return l != nil && l.host != nil && l.host.Holds(to.Chat)
}

func (g *Gateway) pushable(to chat.Address) bool {
	l := g.link(to.Channel)
	switch {
	case l == nil || to.Chat == "":
		return false
	case l.host == nil || g.presence.elsewhere(to):
		return true
	}
	if stayer, ok := l.channel.(Stayer); ok {
		return stayer.Stays(to.Chat)
	}
	return l.host.Holds(to.Chat)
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
