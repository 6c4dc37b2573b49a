package app

import (
	"context"

	"claw/internal/feature/notify"
	"claw/internal/feature/pairing"
)

func (a *App) wireNetwork(context.Context) error {
	a.Pairing = &pairing.Service{Gateway: a.Gateway, TokenChannel: "tcp", Labels: map[string]string{"telegram": "Telegram", "whatsapp": "WhatsApp", "tcp": "TCP", "mqtt": "MQTT"}}
	a.Notify = &notify.Notifier{Gateway: a.Gateway}
	a.Actions.Add(append(a.Pairing.Actions(), a.Notify.Action())...)
	return nil
}
