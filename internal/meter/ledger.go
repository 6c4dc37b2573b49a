package meter

import (
	"context"
	"hash/crc32"
	"slices"
	"time"

	"claw/internal/chat"
	"claw/internal/store"
)

// A charge is what one call adds to the ledger.
type charge struct {
	UserID     string       `json:"user"`
	Plan       string       `json:"plan"`
	Day        string       `json:"day"`
	Model      string       `json:"model"`
	Purpose    chat.Purpose `json:"purpose"`
	Background bool         `json:"background,omitempty"`
	Usage      chat.Usage   `json:"usage"`
}

func (m *Meter) settle(tx *store.Tx, reservation string, c charge) error {
	if reservation != "" {
		// It is gone if another gateway took this one for dead and settled at the estimate.
		if held, err := tx.Change(`DELETE FROM reservations WHERE id = $1`, reservation); held == 0 {
			return err
		}
		tx.OnCommit(func() { m.settled.Publish(struct{}{}) })
	}
	u := c.Usage
	if u == (chat.Usage{}) {
		return nil
	}
	fromGrant, err := m.draw(tx, c)
	if err != nil {
		return err
	}
	return tx.Exec(`INSERT INTO spend (user_id, day, model, purpose, background, calls, input, cache_read, cache_write, output, cost, from_grant)
		VALUES ($1, $2, $3, $4, $5, 1, $6, $7, $8, $9, $10, $11)
		ON CONFLICT (user_id, day, model, purpose, background) DO UPDATE SET calls = spend.calls + 1,
			input = spend.input + $6, cache_read = spend.cache_read + $7, cache_write = spend.cache_write + $8,
			output = spend.output + $9, cost = spend.cost + $10, from_grant = spend.from_grant + $11`,
		c.UserID, c.Day, c.Model, string(c.Purpose), c.Background, u.Input, u.CacheRead, u.CacheWrite, u.Output, int64(u.Cost), int64(fromGrant))
}

// draw adds a charge to the day's total, and takes from the user's grant what their allowance does not cover.
func (m *Meter) draw(tx *store.Tx, c charge) (fromGrant chat.Money, err error) {
	if c.Usage.Cost == 0 {
		return 0, nil
	}
	// The lock on this row also keeps two of a user's settlements from drawing the same money.
	if err := tx.Exec(`INSERT INTO spend_totals (day, part, cost) VALUES ($1, $2, $3)
		ON CONFLICT (day, part) DO UPDATE SET cost = spend_totals.cost + $3`, c.Day, int64(crc32.ChecksumIEEE([]byte(c.UserID))%32), int64(c.Usage.Cost)); err != nil {
		return 0, err
	}
	granted, err := store.All(tx, store.Column[chat.Money], `SELECT balance FROM grants WHERE user_id = $1 AND balance > 0`, c.UserID)
	if len(granted) == 0 {
		return 0, err
	}
	a, err := m.account(tx, c.UserID, c.Plan, c.Day)
	fromGrant = min(a.Granted, c.Usage.Cost-max(a.allowanceLeft(), 0))
	if err != nil || fromGrant <= 0 {
		return 0, err
	}
	return fromGrant, tx.Exec(`UPDATE grants SET balance = balance - $2 WHERE user_id = $1`, c.UserID, int64(fromGrant))
}

// settleOrphans settles, at their estimates, the calls of gateways that have died.
func (m *Meter) settleOrphans(ctx context.Context) error {
	type reservation struct {
		id, gateway string
		charge      charge
	}
	all, err := store.All(m.db.Read(ctx), func(r *reservation) []any { return []any{&r.id, &r.gateway, store.JSON(&r.charge)} },
		`SELECT id, gateway, charge FROM reservations`)
	if len(all) == 0 {
		return err
	}
	living, err := m.db.Living(m.db.Read(ctx))
	if err != nil {
		return err
	}
	for _, r := range all {
		if !slices.Contains(living, r.gateway) {
			if err := m.db.Write(ctx, func(tx *store.Tx) error { return m.settle(tx, r.id, r.charge) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// Grant gives a user money beyond their daily allowance.
func (m *Meter) Grant(tx *store.Tx, userID string, amount chat.Money) error {
	return tx.Exec(`INSERT INTO grants (user_id, balance) VALUES ($1, $2)
		ON CONFLICT (user_id) DO UPDATE SET balance = grants.balance + $2`, userID, int64(amount))
}

// A Line is what a user spent on one day, with one model, for one purpose.
type Line struct {
	Day     string       `json:"day"`
	Model   string       `json:"model"`
	Purpose chat.Purpose `json:"purpose"`
	Calls   int          `json:"calls"`
	chat.Usage
}

// Ledger lists a user's spending over today and the days before it, newest first.
func (m *Meter) Ledger(ctx context.Context, userID string, days int) ([]Line, error) {
	return store.All(m.db.Read(ctx), func(l *Line) []any {
		return []any{&l.Day, &l.Model, &l.Purpose, &l.Calls, &l.Input, &l.CacheRead, &l.CacheWrite, &l.Output, &l.Cost}
	}, `SELECT day, model, purpose, SUM(calls), SUM(input), SUM(cache_read), SUM(cache_write), SUM(output), SUM(cost)
		FROM spend WHERE user_id = $1 AND day > $2 GROUP BY day, model, purpose ORDER BY day DESC, model, purpose`,
		userID, day(time.Now().AddDate(0, 0, -days)))
}
