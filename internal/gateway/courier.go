package gateway

import (
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/store"
)

// A courier sends to one chat, in order, while there is something for it.
type courier struct {
	link  *link
	to    chat.Address
	retry clock.Bell    // cuts a back-off short
	done  chan struct{} // closed when it has nothing left

	failures   int   // in a row
	yielded    int64 // the row that it last left to another gateway
	yieldUntil time.Time

	// Guarded by couriers.mu.
	load
}

// A load is what a courier has yet to do.
type load struct {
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
	closed  bool
	running sync.WaitGroup
}

func (cs *couriers) finish() {
	cs.mu.Lock()
	cs.closed = true
	cs.mu.Unlock()
	cs.running.Wait()
}

// dispatch gives a chat's courier more to do, if this gateway reaches that chat.
func (g *Gateway) dispatch(to chat.Address, add func(*courier)) {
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
		c = &courier{link: l, to: to, retry: clock.NewBell(), done: make(chan struct{})}
		cs.active[to] = c
		cs.running.Go(func() { g.runCourier(c) })
	}
	add(c)
}

// take hands a courier its load. If there is none, the courier is done.
func (cs *couriers) take(c *courier, moreStored bool) (l load, ok bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	l, c.load = c.load, load{}
	l.stored = l.stored || moreStored
	if !l.stored && len(l.passing) == 0 && l.preview == nil {
		delete(cs.active, c.to)
		close(c.done)
		return l, false
	}
	return l, true
}

func (g *Gateway) runCourier(c *courier) {
	for more := false; ; {
		l, ok := g.couriers.take(c, more)
		if !ok {
			return
		}
		for _, p := range l.passing {
			_ = g.deliver(g.work, c, p) // nobody keeps it for a chat that is away
			if p.sent != nil {
				close(p.sent)
			}
		}
		if l.stored {
			more = g.tryStored(c)
		} else if l.preview != nil { // beside a stored reply it would be out of date
			g.preview(c, *l.preview)
		}
	}
}

// tryStored is deliverStored, with a pause after a failure. It reports whether to go on.
func (g *Gateway) tryStored(c *courier) (more bool) {
	more, err := g.deliverStored(c)
	if err == nil || g.work.Err() != nil {
		c.failures = 0
		return more
	}
	pause := 20 * time.Millisecond // the chat has a client at another gateway too
	if !errors.Is(err, store.ErrClaimed) {
		slog.Error("replies are held up", "channel", c.to.Channel, "error", err)
		c.failures++
		pause = clock.Backoff(c.failures, databaseRetry)
	}
	return clock.Sleep(g.work, pause) && c.link.reaches(c.to.Chat)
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
	if g.yields(c, p) {
		return false, store.ErrClaimed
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

// yields leaves a reply, for a while, to another gateway where its asker may be.
func (g *Gateway) yields(c *courier, p parcel) bool {
	awaiter, ok := c.link.channel.(Awaiter)
	if !ok || len(p.reply.Answers) == 0 || !g.presence.elsewhere(c.to) || awaiter.Awaits(p.reply) {
		return false
	}
	if c.yielded != p.seq {
		c.yielded, c.yieldUntil = p.seq, time.Now().Add(2*time.Second)
	}
	return time.Now().Before(c.yieldUntil)
}
