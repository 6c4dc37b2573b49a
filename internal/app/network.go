package app

import (
	"context"

	"claw/internal/feature/notify"
	"claw/internal/feature/pairing"
)

func (a *App) wireNetwork(context.Context) error {
	p := &pairing.Service{Gateway: a.Gateway, TokenChannel: "tcp", Labels: map[string]string{"telegram": "Telegram", "whatsapp": "WhatsApp", "tcp": "TCP", "mqtt": "MQTT"}}
	n := &notify.Notifier{Gateway: a.Gateway}
	a.Actions.Add(append(p.Actions(), n.Action())...)
	return nil
}
