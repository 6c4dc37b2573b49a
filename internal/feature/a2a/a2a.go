// Package a2a lets Claw give tasks to other agents and take tasks from them, in
// the A2A 1.0 protocol: over HTTP, or over libp2p through the companion claw-p2p.
//
// An inbound task is a row of a2a_tasks and a message in the inbox, stored
// together; the turn's reply ends the row in the commit that ends the message.
// So a task survives a restart and runs once, and whoever follows it only reads
// the row. An outbound task is a row that is written before anything is sent.
package a2a

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"claw/internal/clock"
	"claw/internal/config"
	"claw/internal/gateway"
	"claw/internal/store"
)

// Options are what a Feature is made of.
type Options struct {
	Config  config.A2A
	Gateway *gateway.Gateway
	// Forget deletes a conversation.
	Forget  func(tx *store.Tx, conversation string) error
	KeyFile string
	Version string
}

// A Feature is both ends of A2A.
type Feature struct {
	Options
	db       *store.DB
	started  time.Time
	network  *network
	watchers watchers
	changed  store.Topic[string] // a task's id
	quotas   sync.Map            // peer id → *quota
	web      func() http.RoundTripper
}

// errDisabled is every command's error while A2A is off.
var errDisabled = errors.New("A2A is disabled: set enabled = true under [a2a] in config.toml")

// New returns the feature and, if it is enabled, joins it to the gateway.
func New(options Options) *Feature {
	f := &Feature{Options: options, db: options.Gateway.DB, started: time.Now()}
	if !f.Config.Enabled {
		return f
	}
	f.network = newNetwork(f.Config)
	f.web = sync.OnceValue(func() http.RoundTripper {
		transport := http.DefaultTransport.(*http.Transport).Clone()
		transport.MaxResponseHeaderBytes = 64 << 10
		return transport
	})
	f.changed = store.NewTopic[string](f.db, "a2a")
	f.changed.Subscribe(f.watchers.notify)
	f.db.OnGap(f.watchers.notifyAll)
	f.Gateway.Add(channel{f})
	f.Gateway.Use(f.middleware)
	return f
}

// Run keeps the companion running, and deletes old tasks, until ctx ends.
func (f *Feature) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	if f.network.wanted {
		running.Go(func() { f.keepCompanion(ctx) })
	}
	keep := f.Config.Keep.Duration
	for wait := time.Minute; clock.Sleep(ctx, wait); wait = min(keep, 24*time.Hour) {
		if err := f.prune(ctx, time.Now().Add(-keep)); err != nil {
			slog.Error("cannot delete old A2A tasks", "error", err)
		}
	}
}
