package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/store"
)

// A link keeps one channel running, and is that channel's Inbox.
type link struct {
	g       *Gateway
	channel Channel
	name    string
	host    Host // nil for a channel that only one gateway may run
	pace    *pace

	mu        sync.Mutex
	leading   bool // this gateway runs the channel
	elsewhere bool // another one does
	up        bool
	lastErr   error
	reported  bool // the owner has heard of lastErr
}

func newLink(g *Gateway, c Channel) *link {
	l := &link{g: g, channel: c, name: c.Name()}
	l.host, _ = c.(Host)
	if pacer, ok := c.(Pacer); ok {
		l.pace = newPace(pacer)
	}
	return l
}

func (l *link) keepRunning(ctx context.Context) {
	if l.host != nil {
		l.supervise(ctx)
		return
	}
	_ = l.g.DB.LeadOr(ctx, "channel "+l.name, func(ctx context.Context) error {
		l.set(func() { l.leading, l.elsewhere = true, false })
		defer l.set(func() { l.leading = false })
		l.supervise(ctx)
		return nil
	}, func() { l.set(func() { l.elsewhere = true }) })
}

func (l *link) set(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *link) supervise(ctx context.Context) {
	for failures := 1; ; failures++ {
		began := time.Now()
		err := l.runOnce(ctx)
		if ctx.Err() != nil {
			l.set(func() { l.up = false })
			return
		}
		if time.Since(began) > time.Minute {
			failures = 1
		}
		err = cmp.Or(err, errors.New("the connection ended"))
		slog.Warn("channel is down", "channel", l.name, "error", err)
		l.down(ctx, err, failures == 1)
		if IsPermanent(err) {
			return
		} else if errors.As(err, new(parked)) {
			failures = 0
			continue
		}
		wait := clock.Backoff(failures, channelRetry)
		if asked, ok := errors.AsType[RetryAfter](err); ok {
			wait = time.Duration(asked)
		}
		if !clock.Sleep(ctx, wait) {
			return
		}
	}
}

func (l *link) runOnce(ctx context.Context) (err error) {
	defer action.Recover(&err)
	return l.channel.Run(ctx, l)
}

// down records a failure, and tells the owner once per outage if it needs them.
func (l *link) down(ctx context.Context, err error, newOutage bool) {
	tell := false
	l.set(func() {
		l.up, l.lastErr = false, err
		if newOutage {
			l.reported = false
		}
		if IsPermanent(err) || (errors.As(err, new(alarming)) && !l.reported) {
			tell, l.reported = true, true
		}
	})
	if !tell {
		return
	}
	notice := chat.Reply{Text: fmt.Sprintf("The %s channel is down: %v", l.name, err), Alert: true}
	if err := l.g.DB.Write(ctx, func(tx *store.Tx) error {
		return l.g.Announce(tx, l.g.Directory.OwnerID(), notice, l.name)
	}); err != nil {
		slog.Error("cannot tell the owner", "channel", l.name, "error", err)
	}
}

// reaches reports whether this gateway is the one to send to a chat.
func (l *link) reaches(chatID string) bool {
	if l.host != nil {
		return l.host.Holds(chatID)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.leading
}

// Ready implements Inbox.
func (l *link) Ready() {
	var wasUp bool
	l.set(func() { wasUp, l.up, l.lastErr = l.up, true, nil })
	if !wasUp {
		slog.Debug("channel is up", "channel", l.name)
		l.sweep()
	}
}

func (l *link) sweep() {
	chats, err := store.All(l.g.DB.Read(l.g.work), store.Column[string], `SELECT DISTINCT chat FROM outbox WHERE channel = $1`, l.name)
	if err != nil {
		slog.Error("cannot read the outbox", "error", err)
	}
	for _, chatID := range chats {
		l.Resume(chatID)
	}
}

// Resume implements Inbox.
func (l *link) Resume(chatID string) {
	to := chat.Address{Channel: l.name, Chat: chatID}
	if l.host != nil && l.host.Holds(chatID) {
		l.g.presence.arrive(to)
	}
	l.g.dispatch(to, func(c *courier) {
		c.stored = true
		c.retry.Ring()
	})
}

// Flush implements Inbox.
func (l *link) Flush(ctx context.Context, chatID string) {
	cs := l.g.couriers
	cs.mu.Lock()
	c := cs.active[chat.Address{Channel: l.name, Chat: chatID}]
	cs.mu.Unlock()
	if c != nil {
		select {
		case <-c.done:
		case <-ctx.Done():
		}
	}
}

// Move implements Inbox.
func (l *link) Move(ctx context.Context, oldChatID, newChatID string) error {
	_, err := l.g.DB.Exec(ctx, `INSERT INTO moved_chats (channel, chat, was) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, l.name, newChatID, oldChatID)
	return err
}

// Commands implements Inbox.
func (l *link) Commands(rank chat.Rank) []Command { return l.g.Commands(rank) }

// Commands lists the commands that users of a rank may type.
func (g *Gateway) Commands(rank chat.Rank) []Command {
	var menu []Command
	for _, a := range g.Actions.Commands(rank) {
		menu = append(menu, Command{Name: a.Name, Usage: a.Usage, Help: a.Help})
	}
	return menu
}

// ChannelHealth is the state of one channel.
type ChannelHealth struct {
	Name  string `json:"name"`
	Up    bool   `json:"up"`
	State string `json:"state"` // in words
}

// Health reports on a channel, and whether the gateway has it.
func (g *Gateway) Health(channel string) (health ChannelHealth, ok bool) {
	l := g.link(channel)
	if l == nil {
		return health, false
	}
	health.Name = channel
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.up:
		health.Up, health.State = true, "up"
	case l.elsewhere:
		health.Up, health.State = true, "on another gateway"
	case IsPermanent(l.lastErr):
		health.State = "stopped: " + l.lastErr.Error()
	case errors.As(l.lastErr, new(parked)):
		health.State = "waiting: " + l.lastErr.Error()
	case l.lastErr != nil:
		health.State = "down, reconnecting: " + l.lastErr.Error()
	default:
		health.State = "connecting"
	}
	return health, true
}
