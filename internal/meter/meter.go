// Package meter counts money before it is spent. Every model call reserves its
// worst case against the caps, and then settles on the usage that was reported.
package meter

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/model"
	"claw/internal/store"
)

const (
	// MaxReply is the limit on a reply's tokens, unless less money or window is left.
	MaxReply = 16_000
	// minReply is the shortest limit worth a call.
	minReply = 256
)

// A Meter guards the caps.
type Meter struct {
	db      *store.DB
	cfg     *config.Config
	settled store.Topic[struct{}]

	mu    sync.Mutex
	freed chan struct{} // closed and replaced when a reservation ends
}

// New returns a meter, having settled the calls that a crash cut off.
func New(ctx context.Context, db *store.DB, cfg *config.Config) (*Meter, error) {
	m := &Meter{db: db, cfg: cfg, settled: store.NewTopic[struct{}](db, "settled"), freed: make(chan struct{})}
	m.settled.Subscribe(func(struct{}) { m.wakeWaiting() })
	db.OnGap(func() {
		go func() {
			if err := m.settleOrphans(ctx); err != nil && ctx.Err() == nil {
				slog.Error("cannot settle a dead gateway's calls", "error", err)
			}
			m.wakeWaiting()
		}()
	})
	return m, m.settleOrphans(ctx)
}

func (m *Meter) wakeWaiting() {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.freed)
	m.freed = make(chan struct{})
}

// A Bill says who pays for a call.
type Bill struct {
	User       chat.User
	Purpose    chat.Purpose
	Background bool
}

// An Order is a call about to be made.
type Order struct {
	Bill
	Provider *model.Provider
	// Input is a guess of the request's tokens, and MostInput a bound on them.
	Input, MostInput int
	// MaxOutput is the reply's limit if money allows; 0 for a call that writes nothing.
	MaxOutput int
}

// Pay meters one call whose cost is committed on its own, such as an embedding or a summary.
func (m *Meter) Pay(ctx context.Context, order Order, call func(maxOutput int) (chat.Usage, error)) (chat.Usage, error) {
	hold, err := m.Reserve(ctx, order, m.db.Write)
	if err != nil {
		return chat.Usage{}, err
	}
	reported, failure := call(hold.MaxOutput)
	usage, settle := hold.Close(ctx, reported, 0, failure)
	m.Commit(ctx, settle)
	return usage, failure
}

// Commit commits a settlement even if ctx has ended. If the database is down, it keeps
// trying in the background, since other calls wait for the reservation to go.
func (m *Meter) Commit(ctx context.Context, settle func(*store.Tx) error) {
	// No lease fences this: the money is spent, whoever holds the conversation now.
	err := m.db.Write(context.Background(), settle)
	if store.Unavailable(err) {
		time.AfterFunc(5*time.Second, func() { m.Commit(ctx, settle) })
	} else if err != nil && ctx.Err() == nil {
		slog.Error("cannot settle a model call", "error", err)
	}
}
