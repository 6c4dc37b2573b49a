package meter

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"claw/internal/chat"
	"claw/internal/model"
	"claw/internal/store"
)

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
	h := &Hold{MaxOutput: order.MaxOutput, m: m, price: order.Provider.Info(ctx).Price, charge: charge{
		UserID: order.User.ID, Plan: order.User.Plan, Model: order.Provider.ID, Purpose: order.Purpose, Background: order.Background,
		Day: day(time.Now()), Usage: chat.Usage{Input: order.Input},
	}}
	h.charge.Usage.Cost = h.price.Cost(h.charge.Usage)
	if h.worst(order, order.MaxOutput) == 0 {
		return h, nil
	}
	for inTurn := false; ; inTurn = true {
		m.mu.Lock()
		freed := m.freed
		m.mu.Unlock()
		err := h.try(ctx, order, commit, inTurn)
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

// try commits a reservation, or leaves none behind.
func (h *Hold) try(ctx context.Context, order Order, commit Commit, inTurn bool) error {
	var refusal error
	err := commit(ctx, func(tx *store.Tx) error {
		// A refusal writes nothing, so it need not undo what shares the transaction.
		if refusal = h.reserve(tx, order, inTurn); errors.Is(refusal, errBlocked) || errors.Is(refusal, chat.OverSpent) {
			return nil
		}
		return refusal
	})
	if err = cmp.Or(err, refusal); err == nil && h.m.db.Postgres() {
		err = h.verify(ctx, order)
	}
	if id := h.id; err != nil && id != "" { // a commit that reports an error may still have gone through
		h.m.Commit(ctx, func(tx *store.Tx) error { return h.m.settle(tx, id, charge{}) })
	}
	return err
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
	// A reservation that loses a race is charged if its gateway dies before it is withdrawn. So one user's never race.
	if err := tx.Lock("meter " + order.User.ID); err != nil {
		return err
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

// verify reports whether a committed reservation turns out to pass the gateway's cap together with other users'.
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
	c.Usage = h.usage(reported, written, failure)
	c.Usage.Cost = h.price.Cost(c.Usage)
	if failure != nil && h.id != "" && errors.Is(context.Cause(ctx), store.ErrLeaseLost) {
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

// usage is what was reported, with estimates for what was not.
func (h *Hold) usage(reported chat.Usage, written int, failure error) chat.Usage {
	if refused, ok := errors.AsType[*model.Error](failure); ok && refused.Unbilled {
		return chat.Usage{}
	}
	u := reported
	if u.Prompt() == 0 {
		u.Input = h.charge.Usage.Input
	}
	if failure != nil || u.Output == 0 {
		u.Output = max(u.Output, min(h.MaxOutput, (written+3)/4))
	}
	return u
}
