package app

import (
	"context"
	"iter"
	"strconv"

	"claw/internal/channel/telegram"
	"claw/internal/chat"
)

func (a *App) wireTelegram(ctx context.Context) error {
	cfg := a.Config.Channels.Telegram
	if !a.Config.Active(telegram.Name) {
		return nil
	}
	ranks := map[string]chat.Rank{}
	for _, id := range cfg.Members {
		ranks[strconv.FormatInt(id, 10)] = chat.Member
	}
	for _, id := range cfg.Owners {
		ranks[strconv.FormatInt(id, 10)] = chat.Owner
	}
	channel := telegram.New(cfg)
	channel.Owners = func(ctx context.Context) iter.Seq[[]string] { return a.Directory.OwnerSources(ctx, telegram.Name) }
	a.Gateway.Add(channel)
	a.Login.Offer(telegram.Name, func(ctx context.Context, code string) (string, error) {
		bot, err := channel.Username(ctx)
		return "https://t.me/" + bot + "?start=" + code, err
	})
	return a.Directory.Vouch(ctx, telegram.Name, ranks)
}
