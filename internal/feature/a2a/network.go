package a2a

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"claw/internal/companion"
	"claw/internal/config"
	"claw/internal/p2p"
	"claw/internal/store"
)

const (
	// startWait is how long a request waits for the companion's first start.
	startWait = 10 * time.Second
	// leadWait is how long a gateway waits for the lead before it takes another for the one that listens.
	leadWait = 2 * time.Second
)

var (
	errStarting = errors.New("A2A is still starting")
	errHTTPOnly = errors.New("libp2p is off, since [a2a] has neither listen addresses nor relays")
)

// A network is the companion, as far as it is ready.
type network struct {
	wanted     bool
	tried      chan struct{} // closed once the first start has worked or failed
	closeTried func()

	mu      sync.Mutex
	link    *companion.Link
	failure error // why there is no link
}

func newNetwork(cfg config.A2A) *network {
	n := &network{wanted: len(cfg.Listen)+len(cfg.Relays) > 0, tried: make(chan struct{}), failure: errStarting}
	n.closeTried = sync.OnceFunc(func() { close(n.tried) })
	if !n.wanted {
		n.set(nil, errHTTPOnly)
	}
	return n
}

func (n *network) set(link *companion.Link, failure error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.link, n.failure = link, failure
	n.closeTried()
}

// ready returns the link, having given a first start a moment to finish.
func (n *network) ready(ctx context.Context) (*companion.Link, error) {
	select {
	case <-n.tried:
	case <-ctx.Done():
	case <-time.After(startWait):
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.link, n.failure
}

// RoundTrip goes through the companion that runs now, which need not be the one at a task's start.
func (n *network) RoundTrip(r *http.Request) (*http.Response, error) {
	link, err := n.ready(r.Context())
	if err != nil {
		return nil, err
	}
	return link.RoundTrip(r)
}

func (f *Feature) keepCompanion(ctx context.Context) {
	last := ""
	companion.Keep(ctx, p2p.Program, f.session, func(err error) {
		f.network.set(nil, fmt.Errorf("A2A startup failed: %w", err))
		if err.Error() != last {
			slog.Warn("A2A over libp2p is down", "error", err)
		}
		last = err.Error()
	})
}

// session runs one companion. Of gateways that share a database, each has one under the same
// identity, so that any can call a peer; only the leader's listens and holds places at relays.
func (f *Feature) session(ctx context.Context, link *companion.Link) error {
	identity := p2p.Identity{Relays: f.Config.Relays}
	if err := f.db.Write(ctx, func(tx *store.Tx) (err error) {
		if err = tx.Lock("a2a key"); err == nil { // two first starts must not make two keys
			identity.Key, err = p2p.LoadKey(f.KeyFile)
		}
		return err
	}); err != nil {
		return err
	}
	link.Mux.HandleFunc(p2p.Path, f.serveLink)
	p2p.Trusts.Handle(link, func(ctx context.Context, id string) (bool, error) {
		return store.One(f.db.Read(ctx), store.Column[bool], `SELECT EXISTS (SELECT 1 FROM a2a_peers WHERE id = $1)`, id)
	})
	link.Serve()
	if _, err := p2p.Start.Do(ctx, link, identity); err != nil {
		return err
	}
	following := time.AfterFunc(leadWait, func() { f.network.set(link, nil) })
	defer following.Stop()

	ctx, end := context.WithCancel(ctx)
	defer end()
	return f.db.Lead(ctx, "a2a", func(leading context.Context) error {
		defer end() // the way to stop listening is a new companion
		following.Stop()
		if err := f.listen(leading, link); err != nil {
			return err
		}
		f.network.set(link, nil)
		<-leading.Done()
		return nil
	})
}

// listen makes the node reachable, and tells the other gateways where.
func (f *Feature) listen(ctx context.Context, link *companion.Link) error {
	state, err := p2p.Listen.Do(ctx, link, p2p.Listening{Addrs: f.Config.Listen, Discovery: f.Config.Discovery})
	if err != nil {
		return err
	}
	_, err = f.db.Exec(ctx, `INSERT INTO a2a_nodes (id, addrs) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET addrs = $2`, state.ID, store.JSON(state.Addrs))
	return err
}

// nodeState asks the companion how things stand.
func (f *Feature) nodeState(ctx context.Context) (state p2p.State, err error) {
	link, err := f.network.ready(ctx)
	if err == nil {
		state, err = p2p.Look.Do(ctx, link, companion.None{})
	}
	if err == nil && len(state.ListenAddrs) == 0 { // another gateway may be the one that listens
		if addrs, err := store.One(f.db.Read(ctx), func(addrs *[]string) []any { return []any{store.JSON(addrs)} },
			`SELECT addrs FROM a2a_nodes WHERE id = $1`, state.ID); err == nil {
			state.Addrs = addrs
		}
	}
	return state, err
}
