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

// An Account is a user's standing on one day.
type Account struct {
	Allowance, BackgroundAllowance, GatewayAllowance chat.Money
	Spent, BackgroundSpent, GatewaySpent             chat.Money
	Granted                                          chat.Money // what is left of the owner's grants

	fromGrant                                     chat.Money
	reserved, backgroundReserved, gatewayReserved chat.Money
}

// allowanceLeft is negative only if the allowance was lowered, or a provider charged for more than it was sent.
func (a Account) allowanceLeft() chat.Money { return a.Allowance - (a.Spent - a.fromGrant) }

// Credits is what the user can still spend now.
func (a Account) Credits() chat.Money { return max(a.allowanceLeft(), 0) + a.Granted }

func (a Account) caps(background bool) []limit {
	caps := []limit{
		{"Your spending cap", a.Allowance, a.Credits(), a.reserved},
		{"The gateway's spending cap", a.GatewayAllowance, a.GatewayAllowance - a.GatewaySpent, a.gatewayReserved},
	}
	if background {
		caps = append(caps, limit{"Your cap for background work", a.BackgroundAllowance, a.BackgroundAllowance - a.BackgroundSpent, a.backgroundReserved})
	}
	return caps
}

// Account returns a user's standing today.
func (m *Meter) Account(ctx context.Context, user chat.User) (Account, error) {
	return m.account(m.db.Read(ctx), user.ID, user.Plan, day(time.Now()))
}

// account reads in one statement, so that a call being settled counts exactly once.
func (m *Meter) account(r store.Reader, userID, planName, day string) (Account, error) {
	a, err := store.One(r, func(a *Account) []any {
		return []any{&a.Spent, &a.BackgroundSpent, &a.fromGrant, &a.reserved, &a.backgroundReserved, &a.gatewayReserved, &a.GatewaySpent, &a.Granted}
	}, `SELECT s.*, r.*,
			COALESCE((SELECT SUM(cost) FROM spend_totals WHERE day = $2), 0),
			COALESCE((SELECT balance FROM grants WHERE user_id = $1), 0)
		FROM (SELECT COALESCE(SUM(cost), 0) AS a, COALESCE(SUM(cost) FILTER (WHERE background), 0) AS b, COALESCE(SUM(from_grant), 0) AS c
				FROM spend WHERE user_id = $1 AND day = $2) s,
			(SELECT COALESCE(SUM(worst) FILTER (WHERE user_id = $1), 0) AS a,
					COALESCE(SUM(worst) FILTER (WHERE user_id = $1 AND background), 0) AS b, COALESCE(SUM(worst), 0) AS c
				FROM reservations) r`, userID, day)
	plan := m.cfg.Plan(planName)
	a.Allowance, a.BackgroundAllowance = chat.USD(*plan.DailyUSD), chat.USD(*plan.BackgroundDailyUSD)
	a.GatewayAllowance = chat.USD(*m.cfg.Limits.TotalDailyUSD)
	return a, err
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
	if fromGrant = min(a.Granted, c.Usage.Cost-max(a.allowanceLeft(), 0)); err != nil || fromGrant <= 0 {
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
