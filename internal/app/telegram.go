package app

import (
	"context"
	"iter"

	"claw/internal/channel/telegram"
	"claw/internal/chat"
)

func (a *App) wireTelegram(ctx context.Context) error {
	cfg := a.Config.Channels.Telegram
	if !a.Config.Active(telegram.Name) {
		return nil
	}
	channel := telegram.New(cfg)
	channel.Owners = func(ctx context.Context) iter.Seq[[]string] { return a.Directory.OwnerSources(ctx, telegram.Name) }
	a.Gateway.Add(channel)
	a.Login.Offer(telegram.Name, func(ctx context.Context, code string) (string, error) {
		bot, err := channel.Username(ctx)
		return "https://t.me/" + bot + "?start=" + code, err
	})
	return a.Directory.Vouch(ctx, telegram.Name, chat.Ranks(cfg.Owners, cfg.Members))
}
