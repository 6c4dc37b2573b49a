package device

import (
	"context"
	"errors"
	"fmt"

	"go.mau.fi/whatsmeow"

	"claw/internal/whatsapp/wire"
)

// link shows the owner what their phone needs, until it has linked this device or the time is up.
func (d *device) link(ctx context.Context, prompts <-chan whatsmeow.QRChannelItem) {
	first := true
	for item := range prompts {
		var err error
		switch item.Event {
		case whatsmeow.QRChannelEventCode:
			d.login.Stop()
			if d.order.Phone == "" || first {
				err = d.show(ctx, item.Code)
			}
			first = false
		case whatsmeow.QRChannelSuccess.Event:
			d.login.Reset(loginLimit) // whatsmeow now connects anew
			_, _ = d.account()        // a failure ends ctx
		case whatsmeow.QRChannelTimeout.Event:
			err = errors.New("the phone did not confirm in time")
		case whatsmeow.QRChannelEventPasskeyRequest, whatsmeow.QRChannelEventPasskeyResponse:
			err = errors.New("the account asks for a passkey, which Claw cannot present")
		case whatsmeow.QRChannelScannedWithoutMultidevice.Event:
			err = errors.New("the WhatsApp on that phone is too old")
		case whatsmeow.QRChannelEventError:
			err = item.Error
		} // the rest are events that handle has seen first
		if err != nil {
			d.end(ending{Unlinked: true, Problem: fmt.Sprintf("Linking failed: %v. Try again with `claw whatsapp link`.", err)})
		}
	}
}

func (d *device) show(ctx context.Context, qr string) (err error) {
	prompt := wire.Prompt{QR: qr}
	if d.order.Phone != "" {
		// WhatsApp takes only the names of common browsers here.
		prompt = wire.Prompt{}
		if prompt.Code, err = d.network.PairPhone(ctx, d.order.Phone, true, whatsmeow.PairClientChrome, "Chrome (Linux)"); err != nil {
			return err
		}
	}
	_, err = wire.Show.Do(ctx, d.claw, prompt)
	return err
}
