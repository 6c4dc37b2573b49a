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
	asking.Wait()
	if len(chatting) == 0 {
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
	bill := meter.Bill{User: payer, Purpose: "doctor"}
	switch {
	case chats:
		return protocol.Checked("provider", p.Name, a.tryChat(ctx, bill, p))
	case p.Name == a.Config.Models.Embed:
		return protocol.Checked("provider", p.Name, a.tryEmbedding(ctx, bill, p))
	}
	return protocol.Check{Check: "provider", Name: p.Name, OK: true, Message: "not tried: it takes only sound"}
}

// tryChat makes one small, metered call.
func (a *App) tryChat(ctx context.Context, bill meter.Bill, p *model.Provider) error {
	order := meter.Order{Bill: bill, Provider: p, Input: 20, MostInput: 200, MaxOutput: 256}
	_, err := a.Meter.Pay(ctx, order, func(maxOutput int) (chat.Usage, error) {
		response, err := p.Stream(ctx, &model.Request{Messages: []*model.Message{{Role: model.User, Text: "Say OK."}}, MaxTokens: maxOutput}, nil)
		return response.Usage, err
	})
	return err
}

func (a *App) tryEmbedding(ctx context.Context, bill meter.Bill, p *model.Provider) error {
	_, err := a.Meter.Pay(ctx, meter.Order{Bill: bill, Provider: p, Input: 10, MostInput: 100}, func(int) (chat.Usage, error) {
		_, usage, err := p.Embed(ctx, []string{"OK"}, true)
		return usage, err
	})
	return err
}
