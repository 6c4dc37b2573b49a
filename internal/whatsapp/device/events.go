package device

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mau.fi/whatsmeow"
	"go.mau.fi/whatsmeow/types"
	"go.mau.fi/whatsmeow/types/events"

	"claw/internal/whatsapp/wire"
)

// handle reports whether WhatsApp may forget the event.
func (d *device) handle(ctx context.Context, event any) bool {
	switch event := event.(type) {
	case *events.Message:
		if d.order.Unlink {
			return false
		}
		err := d.receive(ctx, event)
		if err != nil { // only a new connection brings it again
			time.AfterFunc(redeliverAfter, func() { d.end(fmt.Errorf("a message could not be stored: %w", err)) })
		}
		return err == nil
	case *events.Connected:
		d.login.Stop()
		if err := d.connected(ctx); err != nil {
			d.end(err)
		}
	case *events.PushNameSetting: // after linking, it comes later than Connected
		if !d.order.Unlink {
			d.appear(ctx)
		}
	case *events.KeepAliveTimeout:
		if time.Since(event.LastSuccess) > whatsmeow.KeepAliveMaxFailTime {
			d.end(errors.New("the connection to WhatsApp has gone silent"))
		}
	case *events.Disconnected:
		if d.client.Store.ID != nil { // else it is for link to say
			d.end(errors.New("the connection to WhatsApp was lost"))
		}
	case events.PermanentDisconnect:
		d.end(turnedAway(event))
	}
	return true
}

func (d *device) connected(ctx context.Context) error {
	if d.order.Unlink {
		if err := d.network.Logout(ctx); err != nil {
			return err
		}
		return ending{Unlinked: true}
	}
	d.appear(ctx)
	_, err := wire.Connected.Do(ctx, d.claw, none{})
	return err
}

// appear shows a bot as online, without which nobody sees it typing. On the owner's own number that would silence their phone.
func (d *device) appear(ctx context.Context) {
	if a, err := d.account(); err == nil && !a.own {
		_ = d.network.SendPresence(ctx, types.PresenceAvailable) // it only changes how the chat looks
	}
}

const linkAgain = "Link it again with `claw whatsapp link`."

func turnedAway(event events.PermanentDisconnect) ending {
	switch event := event.(type) {
	case *events.LoggedOut:
		return ending{Unlinked: true, Problem: "WhatsApp has logged Claw out (" + event.Reason.String() + "). " + linkAgain}
	case *events.StreamReplaced:
		return ending{Problem: "Another program has connected to WhatsApp with Claw's keys, so Claw has stepped back. Stop that program, then run `claw whatsapp link`."}
	case *events.ClientOutdated:
		return ending{Problem: "WhatsApp no longer accepts this version of claw-whatsapp. Install a newer one, then run `claw whatsapp link`."}
	case *events.TemporaryBan:
		wait := max(event.Expire, time.Hour)
		return ending{Wait: wait, Problem: fmt.Sprintf("WhatsApp has banned this number for a time (%v). Claw tries again in %v.", event.Code, wait)}
	}
	return ending{Wait: time.Hour, Problem: "WhatsApp has refused the connection (" + event.PermanentDisconnectDescription() + "). Claw tries again every hour."}
}
