package app

import (
	"context"

	"claw/internal/channel/mqtt"
	"claw/internal/channel/tcp"
	"claw/internal/chat"
	"claw/internal/feature/notify"
	"claw/internal/feature/pairing"
)

func (a *App) wireNetwork(ctx context.Context) error {
	a.Pairing = &pairing.Service{
		Gateway: a.Gateway, TokenChannel: tcp.Name,
		Labels: map[string]string{"telegram": "Telegram", "whatsapp": "WhatsApp", tcp.Name: "TCP", mqtt.Name: "MQTT"},
	}
	a.Notify = &notify.Notifier{Gateway: a.Gateway}
	a.Actions.Add(append(a.Pairing.Actions(), a.Notify.Action())...)

	if a.Config.Active(tcp.Name) {
		channel, err := tcp.Listen(ctx, a.Config.Channels.TCP, a.Directory)
		if err != nil {
			return a.Config.Blame("channels.tcp", err.Error())
		}
		a.onClose(channel.Close)
		a.Gateway.Add(channel)
		a.Gateway.OnEvict(channel.Evict)
	}
	if a.Config.Active(mqtt.Name) {
		channel, err := mqtt.New(a.Config.Channels.MQTT, a.Directory.OwnerID())
		if err != nil {
			return a.Config.Blame("channels.mqtt", err.Error())
		}
		a.Gateway.Add(channel)
		a.Notify.Boards = append(a.Notify.Boards, chat.Address{Channel: mqtt.Name, Chat: mqtt.AlertChat})
	}
	return nil
}
