// Command claw-whatsapp is claw's link to WhatsApp. claw starts it.
//
// It links go.mau.fi/libsignal, so the built program is under the GPL, version 3.
package main

import (
	"go.mau.fi/whatsmeow"

	"claw/internal/companion"
	"claw/internal/whatsapp/device"
)

func main() {
	companion.Main(device.Session(func(client *whatsmeow.Client) device.Network { return client }))
}
