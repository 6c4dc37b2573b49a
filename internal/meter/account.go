package meter

import (
	"context"
	"fmt"
	"time"

	"claw/internal/chat"
	"claw/internal/store"
)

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
