package app

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/meter"
	"claw/internal/model"
	"claw/internal/protocol"
)

// check answers `claw doctor` with the state of each provider and channel.
func (a *App) check(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	ctx, cancel := context.WithTimeout(r.Context(), 30*time.Second)
	defer cancel()
	chatting, providers := a.Models.Choices(), a.Chain.Providers()
	checks := make([]protocol.Check, len(providers))
	var asking sync.WaitGroup
	for i, p := range providers {
		asking.Go(func() { checks[i] = a.checkProvider(ctx, caller.User, p, slices.Contains(chatting, p)) })
	}
	if asking.Wait(); len(chatting) == 0 {
		checks = append(checks, protocol.Checked("provider", "", model.ErrNoModel))
	}
	for _, name := range a.Config.Channels.Active {
		var err error
		if health, ok := a.Gateway.Health(name); ok && !health.Up {
			err = errors.New(health.State)
		}
		checks = append(checks, protocol.Checked("channel", name, err))
	}
	return api.Respond(w, checks)
}

// checkProvider makes the smallest real call, since nothing else shows that key, model and credit are all good.
func (a *App) checkProvider(ctx context.Context, payer chat.User, p *model.Provider, chats bool) protocol.Check {
	order := meter.Order{Bill: meter.Bill{User: payer, Purpose: "doctor"}, Provider: p, Input: 10, MostInput: 100}
	call := func(int) (chat.Usage, error) {
		_, usage, err := p.Embed(ctx, []string{"OK"}, true)
		return usage, err
	}
	if chats {
		order.MaxOutput = 256
		call = func(most int) (chat.Usage, error) {
			response, err := p.Stream(ctx, &model.Request{Messages: []*model.Message{{Role: model.User, Text: "Say OK."}}, MaxTokens: most}, func(string) {})
			return response.Usage, err
		}
	} else if p.Name != a.Config.Models.Embed {
		return protocol.Check{Check: "provider", Name: p.Name, OK: true, Message: "not tried: it takes only sound"}
	}
	_, err := a.Meter.Pay(ctx, order, call)
	return protocol.Checked("provider", p.Name, err)
}
