package webui

import (
	"net/http"
	"strings"
	"time"

	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/gateway"
)

// chartDays is how far back the usage view looks.
const chartDays = 30

// A budget is a day's spend beside its cap, in US dollars.
type budget struct {
	Name  string  `json:"name"`
	Spent float64 `json:"spent"`
	Cap   float64 `json:"cap"`
}

func (s *Site) usage(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	account, err := s.Server.Meter.Account(r.Context(), caller.User)
	if err != nil {
		return err
	}
	ledger, err := s.Server.Meter.Ledger(r.Context(), caller.ID, chartDays)
	if err != nil {
		return err
	}
	budgets := []budget{
		{"Today", account.Spent.Dollars(), account.Allowance.Dollars()},
		{"Background", account.BackgroundSpent.Dollars(), account.BackgroundAllowance.Dollars()},
	}
	if caller.Rank == chat.Owner {
		budgets = append(budgets, budget{"Whole gateway", account.GatewaySpent.Dollars(), account.GatewayAllowance.Dollars()})
	}
	days := make([]string, chartDays) // the gateway's, which the browser's need not be
	for i := range days {
		days[i] = time.Now().AddDate(0, 0, i+1-chartDays).Format(time.DateOnly)
	}
	return api.Respond(w, map[string]any{"budgets": budgets, "granted": account.Granted.Dollars(), "days": days, "ledger": ledger})
}

type providerHealth struct {
	Name    string    `json:"name"`
	Model   string    `json:"model"`
	Trouble string    `json:"trouble,omitempty"`
	Until   time.Time `json:"until,omitzero"`
}

func (s *Site) health(w http.ResponseWriter, _ *http.Request, caller api.Caller) error {
	channels, providers := []gateway.ChannelHealth{}, []providerHealth{}
	for _, name := range s.Channels() {
		if health, ok := s.Server.Gateway.Health(name); ok {
			if caller.Rank < chat.Owner { // only the owner learns why
				health.State, _, _ = strings.Cut(health.State, ":")
			}
			channels = append(channels, health)
		}
	}
	s.Chain.First("") // finds a local model, where none is configured
	for _, p := range s.Chain.Providers() {
		class, until := p.Health()
		providers = append(providers, providerHealth{p.Name, p.ID, string(class), until})
	}
	return api.Respond(w, map[string]any{"version": s.Server.Version, "started": s.Started, "channels": channels, "providers": providers})
}
