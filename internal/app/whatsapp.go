package app

import (
	"context"

	"claw/internal/channel/whatsapp"
	"claw/internal/config"
)

func (a *App) wireWhatsApp(context.Context) error {
	channel := whatsapp.New(a.Gateway, a.Config)
	channel.Routes(a.Server, a.activateWhatsApp)
	if a.Config.Active(whatsapp.Name) {
		a.Gateway.Add(channel)
		a.Login.Offer(whatsapp.Name, func(ctx context.Context, code string) (string, error) { return channel.ChatLink(ctx, "login "+code) })
	}
	return nil
}

func (a *App) activateWhatsApp() error {
	if err := config.Activate(a.Config.Home, whatsapp.Name); err != nil {
		return err
	}
	a.Restart()
	return nil
}
