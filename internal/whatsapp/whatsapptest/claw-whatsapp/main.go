// Command claw-whatsapp, in this folder, is the companion as tests build it: with a stand-in for WhatsApp's servers.
package main

import (
	"claw/internal/companion"
	"claw/internal/whatsapp/device"
	"claw/internal/whatsapp/whatsapptest"
)

func main() { companion.Main(device.Session(whatsapptest.Network)) }
