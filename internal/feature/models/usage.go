package models

import (
	"context"
	"fmt"
	"strings"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/text"
)

const defaultDays, maxDays = 7, 366

type usageArgs struct {
	Days *int `json:"days,omitempty"`
}

func (a *usageArgs) days() int {
	if a.Days == nil {
		return defaultDays
	}
	return *a.Days
}

func (a *usageArgs) Check() error {
	if a.days() < 1 || a.days() > maxDays {
		return fmt.Errorf("days must be from 1 to %d", maxDays)
	}
	return nil
}

func (f *Feature) usage(ctx context.Context, call *action.Call, args usageArgs) (any, error) {
	account, err := f.Meter.Account(ctx, call.User)
	if err != nil {
		return nil, err
	}
	ledger, err := f.Meter.Ledger(ctx, call.User.ID, args.days())
	if err != nil {
		return nil, err
	}
	var b strings.Builder
	fmt.Fprintf(&b, "Usage\n  Today: %s of %s (background: %s of %s)\n  Credits: %s",
		account.Spent, account.Allowance, account.BackgroundSpent, account.BackgroundAllowance, account.Credits())
	if call.User.Rank == chat.Owner {
		fmt.Fprintf(&b, "\n  Gateway today: %s of %s", account.GatewaySpent, account.GatewayAllowance)
	}
	for i, line := range ledger {
		if i == 0 || line.Day != ledger[i-1].Day {
			b.WriteString("\n\n" + line.Day)
		}
		fmt.Fprintf(&b, "\n  %s, %s: %s (calls: %s, in: %s, cached: %s, out: %s)", line.Model, line.Purpose, line.Cost,
			text.Number(line.Calls), text.Number(line.Prompt()), text.Number(line.CacheRead), text.Number(line.Output))
	}
	return b.String(), nil
}
