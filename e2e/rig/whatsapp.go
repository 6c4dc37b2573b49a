package rig

import (
	"fmt"
	"net/http"
	"testing"

	"claw/internal/protocol"
	"claw/internal/whatsapp/whatsapptest"
)

// WhatsAppConfig turns the channel on. Further keys of [channels.whatsapp] may follow it.
const WhatsAppConfig = `
[channels]
active = ["cli", "whatsapp"]
[channels.whatsapp]
pace = false
`

// WhatsApp is a gateway with the stand-in that its companion connects to.
type WhatsApp struct {
	*whatsapptest.Server
	Gateway *Gateway
	// Account is whom Link links.
	Account whatsapptest.Person
	t       testing.TB
}

// StartWhatsApp is Start with the companion installed, and nothing linked.
func StartWhatsApp(t testing.TB, config string) *WhatsApp {
	t.Helper()
	return StartWhatsAppOn(t, New(t, config), whatsapptest.New(t, whatsapptest.Someone(0)))
}

// StartWhatsAppOn is StartWhatsApp for a given home and stand-in.
func StartWhatsAppOn(t testing.TB, g *Gateway, server *whatsapptest.Server) *WhatsApp {
	t.Helper()
	Program(t, "claw-whatsapp")
	g.Env = append(g.Env, server.Env)
	return &WhatsApp{Server: server, Gateway: g.Start(), Account: whatsapptest.Someone(0), t: t}
}

// Link links the account through the API, and waits until it is connected.
func (w *WhatsApp) Link(use protocol.WhatsAppUse) *WhatsApp {
	w.t.Helper()
	Must(w.t, w.Gateway.Owner().Do(Context(w.t), http.MethodPost, "/whatsapp/link", protocol.WhatsAppLink{Use: use}, nil))
	offer := w.awaitStatus("a QR code", func(s protocol.WhatsApp) bool { return s.QR != "" })
	Must(w.t, w.Server.Link(w.Account, offer.QR))
	w.Await(protocol.WhatsAppConnected)
	return w
}

// Await waits for a state of the link.
func (w *WhatsApp) Await(state protocol.WhatsAppState) protocol.WhatsApp {
	w.t.Helper()
	return w.awaitStatus(string(state), func(s protocol.WhatsApp) bool { return s.State == state })
}

func (w *WhatsApp) awaitStatus(what string, wanted func(protocol.WhatsApp) bool) protocol.WhatsApp {
	w.t.Helper()
	ctx, owner := Context(w.t), w.Gateway.Owner()
	for last := (protocol.WhatsApp{Revision: -1}); ; {
		var status protocol.WhatsApp
		if err := owner.Do(ctx, http.MethodGet, fmt.Sprint("/whatsapp?after=", last.Revision), nil, &status); err != nil {
			w.t.Fatalf("waiting for %s, after %+v: %v", what, last, err)
		}
		if last = status; wanted(status) {
			return status
		}
	}
}

// Expect wants Claw's next message to a number or a group to hold each of the parts.
func (w *WhatsApp) Expect(chat string, parts ...string) whatsapptest.Sent {
	w.t.Helper()
	sent, err := w.Next(Context(w.t), chat)
	if err != nil {
		w.t.Fatalf("waiting for %q in %s: %v", parts, chat, err)
	}
	Contains(w.t, sent.Text, parts...)
	return sent
}
