// Package meter counts money before it is spent. Every model call reserves its
// worst case against the caps, and then settles on the usage that was reported.
package meter

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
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

// A Hold is the reservation of one call.
type Hold struct {
	// MaxOutput is the limit to send with the request.
	MaxOutput int

	m      *Meter
	id     string // empty for a free call, which needs no reservation
	price  model.Price
	charge charge
	// abandoned is what the call is settled at if its gateway dies, or loses its work.
	abandoned charge
}

// A Commit runs a write, perhaps with others of its caller's, as store.DB.Write does.
type Commit func(ctx context.Context, write func(*store.Tx) error) error

var errBlocked = errors.New("blocked by other reservations")

// Reserve sets aside the worst case of a call, in one transaction run by commit; a free call needs none.
// It waits while only other calls' reservations are in the way, and fails with chat.OverSpent at a cap.
func (m *Meter) Reserve(ctx context.Context, order Order, commit Commit) (*Hold, error) {
	h := &Hold{m: m, price: order.Provider.Info(ctx).Price, charge: charge{
		UserID: order.User.ID, Plan: order.User.Plan, Model: order.Provider.ID, Purpose: order.Purpose, Background: order.Background,
		Usage: chat.Usage{Input: order.Input},
	}}
	h.charge.Usage.Cost = h.price.Cost(h.charge.Usage)
	if h.MaxOutput, h.charge.Day = order.MaxOutput, day(time.Now()); h.worst(order, order.MaxOutput) == 0 {
		return h, nil
	}
	for inTurn := false; ; inTurn = true {
		m.mu.Lock()
		freed := m.freed
		m.mu.Unlock()
		var refusal error
		err := commit(ctx, func(tx *store.Tx) error {
			// A refusal writes nothing, so it need not undo what shares the transaction.
			if refusal = h.reserve(tx, order, inTurn); errors.Is(refusal, errBlocked) || errors.Is(refusal, chat.OverSpent) {
				return nil
			}
			return refusal
		})
		if err = cmp.Or(err, refusal); err == nil && h.id != "" && m.db.Postgres() {
			err = h.verify(ctx, order)
		}
		if id := h.id; err != nil && id != "" { // a commit that reports an error may still have gone through
			m.Commit(ctx, func(tx *store.Tx) error { return m.settle(tx, id, charge{}) })
		}
		if !errors.Is(err, errBlocked) {
			return h, err
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (h *Hold) worst(order Order, output int) chat.Money {
	return max(h.price.Cost(chat.Usage{Input: order.MostInput, Output: output}), h.price.Cost(chat.Usage{CacheWrite: order.MostInput, Output: output}))
}

func (h *Hold) reserve(tx *store.Tx, order Order, inTurn bool) error {
	h.id, h.MaxOutput, h.charge.Day = "", order.MaxOutput, day(time.Now())
	if inTurn { // near a cap, or racing calls would keep undoing each other
		if err := tx.Lock("meter"); err != nil {
			return err
		}
	}
	account, err := h.m.account(tx, order.User.ID, order.User.Plan, h.charge.Day)
	if err != nil {
		return err
	}
	caps := account.caps(order.Background)
	for _, c := range caps {
		if h.worst(order, min(minReply, order.MaxOutput)) > c.left {
			return c.refusal(order.User)
		}
		for h.worst(order, h.MaxOutput) > c.left {
			h.MaxOutput = max(min(minReply, order.MaxOutput), h.MaxOutput*7/8)
		}
	}
	worst := h.worst(order, h.MaxOutput)
	for _, c := range caps {
		if worst > c.left-c.reserved {
			return errBlocked
		}
	}
	h.id, h.abandoned = rand.Text(), h.charge
	if h.m.db.Postgres() { // a gateway that is taken for dead may be only paused, and its call run to the end
		h.abandoned.Usage.Output, h.abandoned.Usage.Cost = h.MaxOutput, worst
	}
	return tx.Exec(`INSERT INTO reservations (id, gateway, user_id, background, worst, charge) VALUES ($1, $2, $3, $4, $5, $6)`,
		h.id, h.m.db.Self(), order.User.ID, order.Background, int64(worst), store.JSON(h.abandoned))
}

// verify reports whether a committed reservation turns out to pass a cap together with others.
// Of two that raced, the later to look sees both, so gateways need no lock in common.
func (h *Hold) verify(ctx context.Context, order Order) error {
	account, err := h.m.account(h.m.db.Read(ctx), order.User.ID, order.User.Plan, h.charge.Day)
	if err == nil && slices.ContainsFunc(account.caps(order.Background), func(c limit) bool { return c.reserved > c.left }) {
		return errBlocked
	}
	return err
}

// Close prices the call, and returns the write that settles it. If the caller has not committed that
// when ctx ends, the meter does. written is the size in bytes of what the model wrote, for a call that reported no usage.
func (h *Hold) Close(ctx context.Context, reported chat.Usage, written int, failure error) (chat.Usage, func(*store.Tx) error) {
	c := h.charge
	if refused, ok := errors.AsType[*model.Error](failure); ok && refused.Unbilled {
		c.Usage = chat.Usage{}
	} else {
		if c.Usage.Output = reported.Output; reported.Prompt() > 0 {
			c.Usage = reported
		}
		if failure != nil || reported.Output == 0 {
			c.Usage.Output = max(reported.Output, min(h.MaxOutput, (written+3)/4))
		}
	}
	if c.Usage.Cost = h.price.Cost(c.Usage); failure != nil && h.id != "" && errors.Is(context.Cause(ctx), store.ErrLeaseLost) {
		c = h.abandoned
	}
	settle := func(tx *store.Tx) error { return h.m.settle(tx, h.id, c) }
	if h.id == "" { // only a reservation keeps a call from being settled twice
		return c.Usage, settle
	}
	stop := context.AfterFunc(ctx, func() { h.m.Commit(ctx, settle) })
	return c.Usage, func(tx *store.Tx) error {
		tx.OnCommit(func() { stop() })
		return settle(tx)
	}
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

func day(t time.Time) string { return t.Format(time.DateOnly) }

// A limit is one cap as it stands.
type limit struct {
	name           string
	size           chat.Money
	left, reserved chat.Money
}

func (l limit) refusal(user chat.User) error {
	now := time.Now()
	midnight := time.Date(now.Year(), now.Month(), now.Day()+1, 0, 0, 0, 0, time.Local)
	return chat.OverSpent.Because(fmt.Sprintf("%s of %s a day is reached (%s left, too little for this request). The cap lifts at %s, in %dh %dm. Commands still work.",
		l.name, l.size, max(l.left, 0), midnight.In(user.Location()).Format("15:04 MST"), int(midnight.Sub(now).Hours()), int(midnight.Sub(now).Minutes())%60))
}
