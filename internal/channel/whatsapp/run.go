package whatsapp

import (
	"cmp"
	"context"
	"errors"
	"time"

	"claw/internal/chat"
	"claw/internal/companion"
	"claw/internal/gateway"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/whatsapp/wire"
)

var errReordered = errors.New("the owner has given another order")

// Run makes one connection, once there is a reason to.
func (c *Channel) Run(ctx context.Context, in gateway.Inbox) error {
	r, err := c.due(ctx)
	if err != nil {
		return err
	}
	connCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		_, err := c.await(connCtx, r.isSuperseded)
		cancel(cmp.Or(err, errReordered))
	}()

	conn := &connection{Channel: c, inbox: in, orders: r.Orders}
	var ending wire.Ending
	err = companion.Run(connCtx, wire.Program, func(ctx context.Context, link *companion.Link) (err error) {
		conn.serve(link)
		ending, err = wire.Connect.Do(ctx, link, wire.Order{
			Dir: c.keys, Link: r.State == protocol.WhatsAppLinking, Phone: r.Phone, Unlink: r.State == protocol.WhatsAppUnlinking,
		})
		return err
	})
	conn.close()
	switch cause := context.Cause(connCtx); {
	case errors.Is(cause, errReordered):
		return gateway.Parked(cause)
	case cause != nil:
		return cause
	case err != nil:
		return conn.failed(ctx, err)
	}
	return conn.ended(ctx, ending)
}

// due returns the record once it calls for a connection. Before it waits for that, it returns once to say why.
func (c *Channel) due(ctx context.Context) (record, error) {
	r, err := load(c.gateway.DB.Read(ctx))
	if err != nil {
		return r, err
	}
	// A new start may have mended what stopped the link, unless WhatsApp has named a time.
	worthATry := !c.started && r.RetryAt.IsZero()
	c.started = true
	stopped := r.State == protocol.WhatsAppStopped && !worthATry
	if stopped || r.State == protocol.WhatsAppUnlinked {
		if !c.parked {
			return r, c.park(r)
		}
		if err := c.awaitOrderOrRetry(ctx, r); err != nil {
			return r, err
		}
	}
	c.parked = false
	return c.update(ctx, func(_ *store.Tx, r *record) error {
		if r.State == protocol.WhatsAppConnected || r.State == protocol.WhatsAppStopped {
			r.State = protocol.WhatsAppConnecting
		}
		r.QR, r.Code, r.RetryAt = "", "", time.Time{}
		return nil
	})
}

// awaitOrderOrRetry returns at the owner's next order, or at the time that WhatsApp has named.
func (c *Channel) awaitOrderOrRetry(ctx context.Context, r record) error {
	wait := ctx
	if !r.RetryAt.IsZero() {
		var cancel context.CancelFunc
		wait, cancel = context.WithDeadline(ctx, r.RetryAt)
		defer cancel()
	}
	_, err := c.await(wait, r.isSuperseded)
	return cmp.Or(err, ctx.Err())
}

// isSuperseded reports whether the owner has given an order since r.
func (r record) isSuperseded(now record) bool { return now.Orders != r.Orders }

func (r record) waitsFor() string {
	return cmp.Or(r.Problem, "No WhatsApp account is linked. The owner links one with `claw whatsapp link`.")
}

// failed records a failure that the gateway retries. An order is not retried, since the owner is waiting for its outcome.
func (c *connection) failed(ctx context.Context, cause error) error {
	r, err := c.note(ctx, func(_ *store.Tx, r *record) error {
		r.Problem = cause.Error()
		switch {
		case r.Number == "":
			r.State = protocol.WhatsAppUnlinked
		case r.State == protocol.WhatsAppUnlinking:
			r.State = protocol.WhatsAppStopped
		default:
			r.State = protocol.WhatsAppConnecting
		}
		return nil
	})
	switch {
	case err == nil && r.State != protocol.WhatsAppConnecting:
		return c.park(r)
	case errors.Is(cause, companion.ErrNotInstalled):
		return gateway.Alarming(cause)
	}
	return cause
}

// ended records an ending, and tells the owner of one that they did not order.
func (c *connection) ended(ctx context.Context, ending wire.Ending) error {
	r, err := c.note(ctx, func(tx *store.Tx, r *record) error {
		news := r.Number != "" && r.State != protocol.WhatsAppUnlinking && r.Problem != ending.Problem
		r.State, r.Problem = protocol.WhatsAppStopped, ending.Problem
		if ending.Unlinked || r.Number == "" {
			r.State, r.Number = protocol.WhatsAppUnlinked, ""
		} else if ending.Wait > 0 {
			r.RetryAt = time.Now().Add(ending.Wait).Truncate(time.Second)
		}
		if !news {
			return nil
		}
		return c.gateway.Announce(tx, c.gateway.Directory.OwnerID(), chat.Reply{Text: ending.Problem, Alert: true}, Name)
	})
	if err == nil {
		err = c.vouch(ctx, r)
	}
	if err != nil {
		return err
	}
	return c.park(r)
}

func (c *Channel) park(r record) error {
	c.parked = true
	return gateway.Parked(errors.New(r.waitsFor()))
}
