package whatsapp

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"claw/internal/chat"
	"claw/internal/companion"
	"claw/internal/gateway"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/whatsapp/wire"
)

// A connection is one run of the companion.
type connection struct {
	*Channel
	inbox  gateway.Inbox
	orders int64
	link   *companion.Link

	self   atomic.Value // the number, if it is the owner's own
	typing sync.Map     // chat → when it was last told
	closed bool         // guarded by mu
}

type none = companion.None

func (c *connection) serve(link *companion.Link) {
	c.link = link
	wire.Show.Handle(link, c.show)
	wire.Linked.Handle(link, c.linked)
	wire.Connected.Handle(link, c.connected)
	wire.Receive.Handle(link, c.receive)
	link.Serve()
}

// note changes the record, unless a later order has made this connection's news stale.
func (c *connection) note(ctx context.Context, change func(*store.Tx, *record) error) (record, error) {
	return c.update(ctx, func(tx *store.Tx, r *record) error {
		if r.Orders != c.orders {
			return gateway.Parked(errReordered)
		}
		return change(tx, r)
	})
}

func (c *connection) show(ctx context.Context, prompt wire.Prompt) (none, error) {
	_, err := c.note(ctx, func(_ *store.Tx, r *record) error {
		r.QR, r.Code = prompt.QR, prompt.Code
		return nil
	})
	return none{}, err
}

func (c *connection) linked(ctx context.Context, number string) (own bool, err error) {
	r, err := c.note(ctx, func(_ *store.Tx, r *record) error {
		chosenForAnother := r.UseFor != "" && r.UseFor != number
		if r.Use == "" || chosenForAnother {
			r.Use = protocol.WhatsAppOwn // the set-up in which a mistake bothers nobody else
		}
		r.State, r.Number, r.UseFor = protocol.WhatsAppConnecting, number, number
		return nil
	})
	if err != nil {
		return false, err
	}
	own = r.Use == protocol.WhatsAppOwn
	if own {
		c.self.Store(number)
	}
	return own, c.vouch(ctx, r)
}

func (c *connection) connected(ctx context.Context, _ none) (none, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.live != nil {
		return none{}, nil
	}
	c.live = c
	close(c.up)
	c.inbox.Ready()
	_, err := c.note(ctx, func(_ *store.Tx, r *record) error {
		r.State, r.Problem = protocol.WhatsAppConnected, ""
		return nil
	})
	return none{}, err
}

func (c *connection) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.live == c {
		c.live, c.up = nil, make(chan struct{})
	}
}

func (c *connection) receive(ctx context.Context, in wire.Incoming) (none, error) {
	source, err := c.source(ctx, in.Author)
	if err != nil {
		return none{}, err
	}
	m := in.Message
	m.ID = m.Group + "/" + source + "/" + m.ID
	m.From = chat.Address{Channel: Name, Chat: cmp.Or(m.Group, source)}
	m.Sender.Source, m.Sender.Discreet = source, true
	return none{}, c.inbox.Accept(ctx, m)
}

// source is a person's number, unless they paired before that was known.
func (c *connection) source(ctx context.Context, p wire.Person) (string, error) {
	if p.Number != "" && p.LID != "" {
		for _, source := range []string{p.Number, p.LID} {
			if _, err := c.gateway.Directory.Device(ctx, Name, source); !errors.Is(err, store.ErrNotFound) {
				return source, err
			}
		}
	}
	return cmp.Or(p.Number, p.LID), nil
}
