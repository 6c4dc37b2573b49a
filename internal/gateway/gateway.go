// Package gateway is the one way through Claw:
//
//	channel → inbox → lane (command or turn) → outbox → channel
//
// The inbox and the outbox are tables, and the only truth. Lanes and couriers
// are goroutines that live while their conversation or chat has rows there, so
// a restart needs only to start them again.
package gateway

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/clock"
	"claw/internal/store"
	"claw/internal/workspace"
)

// Options are what a Gateway is made of.
type Options struct {
	DB        *store.DB
	Directory *access.Directory
	Actions   *action.Registry
	Spaces    workspace.Spaces
	// StrangersAreGuests is the opposite of deny_by_default.
	StrangersAreGuests bool
	ParallelTurns      int
	// Drain is how long work in progress may go on once Run's context has ended.
	Drain time.Duration
}

// A Gateway moves messages from channels to commands and the agent, and replies back.
type Gateway struct {
	Options
	// Unreached, if set, also gets what Push could not send to its own chat.
	Unreached func(tx *store.Tx, userID string, reply chat.Reply) error

	handler   Handler
	channels  []*link
	admission *admission
	presence  *presence
	couriers  *couriers
	refused   *lru.Cache[string, struct{}] // messages whose senders know that they were not stored

	stops   store.Topic[Selection]
	evicted store.Topic[access.Device]
	posted  store.Topic[delivery]
	relayed store.Topic[relay]

	// work ends after the drain. What it cuts short is finished after the next start.
	work    context.Context
	abandon context.CancelCauseFunc

	mu      sync.Mutex
	open    bool            // between the start of Run and the end of its context
	lanes   map[string]bool // by conversation: whether rows may have come since its lane last looked
	runs    map[*run]struct{}
	stopped int // counts stop notices, so that a lane knows if it read a row before one
	working sync.WaitGroup
}

// ErrShutdown is the cause with which a turn's context ends when the gateway stops.
var ErrShutdown = errors.New("the gateway is stopping")

// New returns a gateway whose turns go to handler. Add channels and middleware, then call Run.
func New(options Options, handler Handler) *Gateway {
	g := &Gateway{
		Options: options, handler: handler, admission: newAdmission(options.ParallelTurns),
		stops:   store.NewTopic[Selection](options.DB, "stop"),
		evicted: store.NewTopic[access.Device](options.DB, "evict"),
		posted:  store.NewTopic[delivery](options.DB, "outbox"),
		relayed: store.NewTopic[relay](options.DB, "relay"),
		lanes:   map[string]bool{}, runs: map[*run]struct{}{}, couriers: &couriers{active: map[chat.Address]*courier{}},
	}
	g.work, g.abandon = context.WithCancelCause(context.Background())
	g.presence = newPresence(g)
	g.refused, _ = lru.New[string, struct{}](10_000) // fails only for a size below 1
	g.stops.Subscribe(g.cancel)
	g.posted.Subscribe(func(d delivery) { g.dispatch(d.To, func(c *courier) { c.stored = true }) })
	g.relayed.Subscribe(func(r relay) { g.show(r) })
	return g
}

// Use puts middleware around the handler. What is added last runs first.
func (g *Gateway) Use(middleware func(next Handler) Handler) { g.handler = middleware(g.handler) }

// Add adds a channel.
func (g *Gateway) Add(c Channel) { g.channels = append(g.channels, newLink(g, c)) }

func (g *Gateway) link(channel string) *link {
	if i := slices.IndexFunc(g.channels, func(l *link) bool { return l.name == channel }); i >= 0 {
		return g.channels[i]
	}
	return nil
}

// Run finishes what the last run left, and serves until ctx ends. It calls started once it takes messages.
func (g *Gateway) Run(ctx context.Context, started func()) {
	g.mu.Lock()
	g.open = true
	g.mu.Unlock()

	// Channels outlive ctx, to carry the last replies.
	var links sync.WaitGroup
	for _, l := range g.channels {
		links.Go(func() { l.keepRunning(g.work) })
	}
	gaps := clock.NewBell()
	defer g.DB.OnGap(gaps.Ring)()
	g.presence.ask()
	g.sweep()
	started()

	daily := time.NewTimer(time.Minute)
	defer daily.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-gaps:
			g.cancelStopped()
			g.presence.ask()
			g.sweep()
		case <-daily.C:
			g.prune()
			daily.Reset(24 * time.Hour)
		}
	}
	g.drain()
	links.Wait()
}

// sweep starts a lane and a courier for all that the tables hold.
func (g *Gateway) sweep() {
	conversations, err := store.All(g.DB.Read(g.work), store.Column[string],
		`SELECT conversation FROM inbox GROUP BY conversation ORDER BY MIN(seq)`)
	if err != nil {
		slog.Error("cannot read the inbox", "error", err)
	}
	for _, conversation := range conversations {
		g.wake(conversation)
	}
	for _, l := range g.channels {
		l.sweep()
	}
}

// remember is how long a finished message's id, and a reply that nobody collects, are kept.
const remember = 30 * 24 * time.Hour

func (g *Gateway) prune() {
	old := time.Now().Add(-remember).UnixMilli()
	for _, query := range []string{`DELETE FROM received WHERE at < $1`, `DELETE FROM outbox WHERE created_at < $1`} {
		if _, err := g.DB.Exec(g.work, query, old); err != nil {
			slog.Error("cannot prune", "error", err)
		}
	}
}

// drain starts no more work, gives what runs its time, then abandons the rest.
func (g *Gateway) drain() {
	g.mu.Lock()
	g.open = false
	g.mu.Unlock()
	defer time.AfterFunc(g.Drain, func() { g.abandon(ErrShutdown) }).Stop()
	g.working.Wait()
	g.couriers.finish()
	g.abandon(ErrShutdown)
}

// Bounds on the wait before another try.
const (
	databaseRetry = 5 * time.Second
	channelRetry  = 30 * time.Second
	sendRetry     = time.Minute
)

// persist commits something that has already happened. It waits out a full disk or
// a database restart, and gives up on any other error after a number of tries.
func (g *Gateway) persist(ctx context.Context, tries int, fn func(*store.Tx) error) error {
	for failures := 1; ; failures++ {
		err := g.DB.Write(ctx, fn)
		if err == nil || notOurs(ctx, err) {
			return err
		}
		if failures >= tries && !store.Unavailable(err) {
			return err
		}
		slog.Error("cannot write to the database; trying again", "error", err)
		clock.Sleep(ctx, clock.Backoff(failures, databaseRetry))
	}
}

// notOurs reports whether a write failed because its work is over, or is for another run of a gateway to finish.
func notOurs(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, store.ErrLeaseLost) || errors.Is(err, errEnded)
}

// writeAll makes one write of several.
func writeAll(tx *store.Tx, writes []func(*store.Tx) error) error {
	for _, write := range writes {
		if err := write(tx); err != nil {
			return err
		}
	}
	return nil
}
