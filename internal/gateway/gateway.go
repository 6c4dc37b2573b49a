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

	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/chat"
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

	stops   store.Topic[Selection]
	evicted store.Topic[access.Device]
	posted  store.Topic[delivery]
	relayed store.Topic[relay]

	// work ends after the drain. What it cuts short is finished after the next start.
	work    context.Context
	abandon context.CancelCauseFunc

	mu       sync.Mutex
	open     bool // between the start of Run and the end of its context
	lanes    map[string]*lane
	runs     map[*run]struct{}
	stopped  int // counts stop notices, so that a lane knows if it read a row before one
	working  sync.WaitGroup
	couriers *couriers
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
		lanes:   map[string]*lane{}, runs: map[*run]struct{}{}, couriers: newCouriers(),
	}
	g.work, g.abandon = context.WithCancelCause(context.Background())
	g.presence = newPresence(g)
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
	gaps := make(chan struct{}, 1)
	defer g.DB.OnGap(func() { signal(gaps) })()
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

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// backoff is the wait after a number of failures in a row: from a quarter of a second to a minute.
func backoff(failures int) time.Duration {
	return min(time.Minute, time.Second/4<<min(failures-1, 8))
}

// sleep reports whether ctx outlived the wait, which a signal on wake cuts short.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-wake:
	case <-timer.C:
	}
	return ctx.Err() == nil
}

// persist commits something that has already happened, waiting out a full disk or a database restart.
func (g *Gateway) persist(ctx context.Context, tries int, fn func(*store.Tx) error) error {
	for failures := 1; ; failures++ {
		err := g.DB.Write(ctx, fn)
		if err == nil || ctx.Err() != nil || errors.Is(err, store.ErrLeaseLost) || errors.Is(err, errEnded) || failures >= tries && !store.Unavailable(err) {
			return err
		}
		slog.Error("cannot write to the database; trying again", "error", err)
		sleep(ctx, min(backoff(failures), 5*time.Second), nil)
	}
}
