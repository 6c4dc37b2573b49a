package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
)

// A courier sends to one chat, in order, while there is something for it.
type courier struct {
	link  *link
	to    chat.Address
	retry chan struct{} // cuts a back-off short
	done  chan struct{} // closed when it has nothing left

	// The row that it leaves, for a while, to the gateway where its asker may be.
	yielded    int64
	yieldUntil time.Time

	// Guarded by couriers.mu.
	stored  bool // the outbox may hold rows
	passing []parcel
	preview *string
}

// A parcel is a reply on its way.
type parcel struct {
	seq       int64 // 0 if it is not stored
	created   int64
	reply     chat.Reply
	partsSent int
	sent      chan struct{} // closed afterwards, if someone waits
}

type couriers struct {
	mu      sync.Mutex
	active  map[chat.Address]*courier
	told    map[string]bool // messages whose senders know that they were not stored
	closed  bool
	running sync.WaitGroup
}

func newCouriers() *couriers {
	return &couriers{active: map[chat.Address]*courier{}, told: map[string]bool{}}
}

func (cs *couriers) toldBefore(id string) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.told) > 10_000 {
		clear(cs.told)
	}
	before := cs.told[id]
	cs.told[id] = true
	return before
}

func (cs *couriers) finish() {
	cs.mu.Lock()
	cs.closed = true
	cs.mu.Unlock()
	cs.running.Wait()
}

// dispatch gives a chat's courier more to do, if this gateway reaches that chat.
func (g *Gateway) dispatch(to chat.Address, load func(*courier)) {
	l := g.link(to.Channel)
	if l == nil || !l.reaches(to.Chat) {
		return
	}
	cs := g.couriers
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.active[to]
	if c == nil {
		if cs.closed {
			return
		}
		c = &courier{link: l, to: to, retry: make(chan struct{}, 1), done: make(chan struct{})}
		cs.active[to] = c
		cs.running.Go(func() { g.runCourier(c) })
	}
	load(c)
}

func (g *Gateway) runCourier(c *courier) {
	defer close(c.done)
	cs := g.couriers
	for failures := 0; ; {
		cs.mu.Lock()
		passing, stored, preview := c.passing, c.stored, c.preview
		c.passing, c.stored, c.preview = nil, false, nil
		if len(passing) == 0 && !stored && preview == nil {
			delete(cs.active, c.to)
			cs.mu.Unlock()
			return
		}
		cs.mu.Unlock()

		for _, p := range passing {
			_ = g.deliver(g.work, c, p) // nobody keeps it for a chat that is away
			if p.sent != nil {
				close(p.sent)
			}
		}
		if stored {
			more, err := g.deliverStored(c)
			if errors.Is(err, store.ErrClaimed) { // the chat has a client at another gateway too
				more = sleep(g.work, 20*time.Millisecond, nil) && c.link.reaches(c.to.Chat)
			} else if err != nil && g.work.Err() == nil {
				failures++
				slog.Error("replies are held up", "channel", c.to.Channel, "error", err)
				more = sleep(g.work, min(backoff(failures), 5*time.Second), nil) && c.link.reaches(c.to.Chat)
			}
			cs.mu.Lock()
			c.stored = c.stored || more
			cs.mu.Unlock()
		} else if preview != nil { // beside a stored reply it would be out of date
			g.preview(c, *preview)
		}
	}
}

// deliverStored sends the chat's first outbox row, and reports whether others wait.
func (g *Gateway) deliverStored(c *courier) (more bool, err error) {
	ctx, release, err := g.DB.Claim(g.work, "chat "+c.to.String())
	if err != nil {
		return false, err
	}
	defer release()
	parcels, err := store.All(g.DB.Read(ctx),
		func(p *parcel) []any { return []any{&p.seq, &p.created, store.JSON(&p.reply), &p.partsSent} },
		`SELECT seq, created_at, reply, parts_sent FROM outbox WHERE channel = $1 AND chat = $2 ORDER BY seq LIMIT 2`, c.to.Channel, c.to.Chat)
	if err != nil || len(parcels) == 0 {
		return false, err
	}
	p := parcels[0]
	p.reply.To, p.reply.Stored = c.to, true
	if awaiter, ok := c.link.channel.(Awaiter); ok && len(p.reply.Answers) > 0 && g.presence.elsewhere(c.to) && !awaiter.Awaits(p.reply) {
		if c.yielded != p.seq {
			c.yielded, c.yieldUntil = p.seq, time.Now().Add(2*time.Second)
		}
		if time.Now().Before(c.yieldUntil) {
			return false, store.ErrClaimed
		}
	}
	p.reply.ID = strconv.FormatInt(p.seq, 10) + "-" + strconv.FormatInt(p.created, 10)
	if err := g.deliver(ctx, c, p); errors.Is(err, ErrAway) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if g.presence.elsewhere(c.to) {
		g.relayed.Broadcast(relay{To: c.to, Reply: &p.reply})
	}
	return len(parcels) > 1, nil
}

// deliver sends what is left of a parcel, and marks each part once it has gone.
func (g *Gateway) deliver(ctx context.Context, c *courier, p parcel) error {
	p.reply.To = c.to
	if file := p.reply.File; file != nil {
		p.reply.Open = func() (io.ReadCloser, error) {
			content, _, err := g.Spaces.Open(file.Space, file.Path)
			if err != nil {
				return nil, Permanent(err)
			}
			return content, nil
		}
	}
	parts, _ := format(c.link.channel, p.reply) // Recover has logged it
	for i := p.partsSent; i < len(parts); i++ {
		parts[i].ID = p.reply.ID + "-" + strconv.Itoa(i)
		err := g.sendPart(ctx, c, parts[i])
		if IsPermanent(err) {
			slog.Warn("a reply cannot be delivered", "channel", c.to.Channel, "error", err)
			if parts[i].File != nil {
				g.relay(relay{To: c.to, Reply: &chat.Reply{Text: fmt.Sprintf("%s could not be sent: %v", parts[i].File.Name, err)}})
			}
		} else if err != nil {
			return err
		}
		if p.seq > 0 && i+1 < len(parts) {
			if err := g.mark(ctx, `UPDATE outbox SET parts_sent = $2 WHERE seq = $1`, p.seq, i+1); err != nil {
				return err
			}
		}
	}
	if p.seq == 0 {
		return nil
	}
	return g.mark(ctx, `DELETE FROM outbox WHERE seq = $1`, p.seq)
}

// mark records a send. A shutdown must not come between the two, or the reply would be sent again.
func (g *Gateway) mark(ctx context.Context, query string, args ...any) error {
	write := func(tx *store.Tx) error { return tx.Exec(query, args...) }
	if g.DB.Write(context.WithoutCancel(ctx), write) == nil {
		return nil
	}
	return g.persist(ctx, 1, write)
}

// sendPart tries until the part has gone, is refused for good, or must wait for its reader.
func (g *Gateway) sendPart(ctx context.Context, c *courier, part chat.Reply) error {
	for failures := 1; ; failures++ {
		if !c.link.pace.wait(ctx, c.to.Chat) {
			return context.Cause(ctx)
		}
		if !c.link.reaches(c.to.Chat) {
			return ErrAway
		}
		err := send(ctx, c.link.channel, part)
		if err == nil || IsPermanent(err) || errors.Is(err, ErrAway) {
			return err
		}
		wait, wake := backoff(failures), c.retry
		if asked, ok := errors.AsType[RetryAfter](err); ok {
			wait, wake = time.Duration(asked), nil
		}
		if ctx.Err() == nil {
			slog.Warn("cannot send; trying again", "channel", c.to.Channel, "in", wait, "error", err)
		}
		if !sleep(ctx, wait, wake) {
			return context.Cause(ctx)
		}
	}
}

// format leaves a reply that its Formatter panics on as it is: the row would end the gateway again at every start.
func format(channel Channel, reply chat.Reply) (parts []chat.Reply, err error) {
	defer action.Recover(&err)
	parts = []chat.Reply{reply}
	if formatter, ok := channel.(Formatter); ok && !reply.Empty() {
		parts = formatter.Format(reply)
	}
	return parts, nil
}

func send(ctx context.Context, channel Channel, part chat.Reply) (err error) {
	defer action.Recover(&err)
	return channel.Send(ctx, part)
}

func (g *Gateway) preview(c *courier, markdown string) {
	if !c.link.pace.spare(c.to.Chat) {
		return
	}
	ctx, cancel := context.WithTimeout(g.work, 5*time.Second)
	defer cancel()
	err := c.link.channel.(Previewer).Preview(ctx, c.to.Chat, markdown)
	if asked, ok := errors.AsType[RetryAfter](err); ok {
		sleep(g.work, time.Duration(asked), nil)
	} else if err != nil {
		slog.Debug("cannot preview", "channel", c.to.Channel, "error", err)
	}
}
