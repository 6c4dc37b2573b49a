// Package whatsapp is the gateway's half of the WhatsApp channel. The other
// half, which alone speaks WhatsApp's protocol, is the companion claw-whatsapp.
// It runs only while an account is linked or being linked.
//
// A person's source and the address of their chat are their phone number in
// digits, or "…@lid" if WhatsApp hid the number when they paired.
package whatsapp

import (
	"context"
	"errors"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/gateway"
	"claw/internal/protocol"
	"claw/internal/store"
)

// Name is the channel's name in addresses and in the configuration.
const Name = "whatsapp"

// A Channel is the link to one WhatsApp account.
type Channel struct {
	gateway *gateway.Gateway
	cfg     config.WhatsApp
	active  bool
	keys    string // the companion's folder
	changed store.Topic[struct{}]

	// Run's alone.
	started bool
	parked  bool // the gateway knows what the channel waits for

	mu   sync.Mutex
	live *connection   // nil unless connected
	up   chan struct{} // closed when live is set
}

var _ interface {
	gateway.Channel
	gateway.Formatter
	gateway.Pacer
	gateway.Previewer
	gateway.Fetcher
	gateway.Grouper
} = (*Channel)(nil)

// New makes the channel, which reports itself as off unless the configuration has it active. It starts nothing.
func New(g *gateway.Gateway, cfg *config.Config) *Channel {
	return &Channel{
		gateway: g, cfg: cfg.Channels.WhatsApp, active: cfg.Active(Name), keys: filepath.Join(cfg.Files(), Name),
		changed: store.NewTopic[struct{}](g.DB, Name), up: make(chan struct{}),
	}
}

// Name is "whatsapp".
func (c *Channel) Name() string { return Name }

// IsGroup implements gateway.Grouper.
func (c *Channel) IsGroup(chatID string) bool { return strings.HasSuffix(chatID, "@g.us") }

// Pace keeps well below what WhatsApp takes for spam. It publishes no limits.
func (c *Channel) Pace(string) (perChat, overall time.Duration) {
	if !c.cfg.Pace {
		return 0, 0
	}
	return time.Second, time.Second / 5
}

// ChatLink returns the address that opens the chat with Claw on a phone, with a text ready to send.
func (c *Channel) ChatLink(ctx context.Context, text string) (string, error) {
	r, err := load(c.gateway.DB.Read(ctx))
	switch {
	case err != nil:
		return "", err
	case r.Number == "" || r.State == protocol.WhatsAppStopped:
		return "", errors.New(r.waitsFor())
	}
	return "https://wa.me/" + r.Number + "?text=" + strings.ReplaceAll(url.QueryEscape(text), "+", "%20"), nil
}

// vouch lets in those who need no pairing: the owner's own number, or those whom the configuration names for a bot's.
func (c *Channel) vouch(ctx context.Context, r record) error {
	var owners, members []string
	switch {
	case r.Number == "":
	case r.Use == protocol.WhatsAppBot:
		owners, members = c.cfg.Owners, c.cfg.Members
	default:
		owners = []string{r.Number}
	}
	return c.gateway.Directory.Vouch(ctx, Name, chat.Ranks(owners, members))
}
