// Package login signs a program or a browser in, by a yes from a chat that is paired already.
//
// The client gets a short code to show and a long secret to keep. Its user
// sends the code from the chat, reads what is being signed in, and confirms.
// Only then, once, and only for the secret, are there tokens.
package login

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"claw/internal/access"
	"claw/internal/api"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/text"
)

const (
	life = 5 * time.Minute
	// Anyone may start a login, so their number is bounded.
	maxPerAddress, maxOpen = 60, 5000
	// longPoll stays below the time-outs of common proxies.
	longPoll = 25 * time.Second
)

// A Way returns the link that opens a chat with the gateway, ready to send a short code.
type Way func(ctx context.Context, shortCode string) (link string, err error)

// A Desk holds the logins in progress.
type Desk struct {
	server  *api.Server
	db      *store.DB
	ways    map[string]Way
	changed store.Topic[string] // a login's hash
}

// New returns a desk, and adds its routes.
func New(server *api.Server) *Desk {
	d := &Desk{server: server, db: server.Gateway.DB, ways: map[string]Way{}, changed: store.NewTopic[string](server.Gateway.DB, "login")}
	server.HandleOpen("POST "+protocol.Prefix+"/auth/login-code", d.start)
	server.HandleOpen("GET "+protocol.Prefix+"/auth/poll", d.poll)
	server.Handle("POST "+protocol.Prefix+"/auth/logout", d.logout)
	return d
}

// Offer adds a way to log in, at start-up. The link must make the chat send "login CODE" or "/start CODE".
func (d *Desk) Offer(channel string, way Way) { d.ways[channel] = way }

// Channels lists the ways that are offered, beside the plain code.
func (d *Desk) Channels() []string { return slices.Sorted(maps.Keys(d.ways)) }

// newCode has no letter that looks like a digit.
func newCode() string {
	return strings.NewReplacer("I", "8", "O", "9").Replace(rand.Text()[:8])
}

func display(code string) string { return code[:4] + "-" + code[4:] }

// Begin starts a login for the sender of r.
func (d *Desk) Begin(r *http.Request, request protocol.LoginRequest) (ticket protocol.LoginTicket, err error) {
	code := newCode()
	ticket = protocol.LoginTicket{
		Secret: rand.Text() + rand.Text(), ShortCode: display(code),
		Channel: cmp.Or(request.Channel, "code"), ExpiresAt: time.Now().Add(life).UTC().Truncate(time.Second),
	}
	if ticket.Channel != "code" {
		if ticket.URL, err = d.link(r.Context(), ticket); err != nil {
			return ticket, err
		}
	}
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	return ticket, d.db.Write(r.Context(), func(tx *store.Tx) error {
		if err := tx.Exec(`DELETE FROM logins WHERE expires_at < $1`, store.Now()); err != nil {
			return err
		}
		open, err := store.One(tx, func(n *[2]int) []any { return []any{&n[0], &n[1]} },
			`SELECT COUNT(*), COUNT(*) FILTER (WHERE address = $1) FROM logins`, address)
		if err != nil {
			return err
		} else if open[0] >= maxOpen || open[1] >= maxPerAddress {
			return api.Problem(http.StatusTooManyRequests, "TOO_MANY_LOGINS", "Too many logins are waiting. Try again in five minutes.")
		}
		return tx.Exec(`INSERT INTO logins (hash, code, client, address, expires_at) VALUES ($1, $2, $3, $4, $5)`,
			access.Hash(ticket.Secret), code, text.Line(cmp.Or(request.Client, "a command line"), 60), address, store.Time(&ticket.ExpiresAt))
	})
}

func (d *Desk) link(ctx context.Context, ticket protocol.LoginTicket) (string, error) {
	others := []string{"`claw login`"}
	for _, channel := range d.Channels() {
		if channel != ticket.Channel {
			others = append(others, "`claw login --"+channel+"`")
		}
	}
	name := text.Line(ticket.Channel, 20)
	name = cmp.Or(map[string]string{"whatsapp": "WhatsApp", "telegram": "Telegram"}[name], name)
	status, fault := http.StatusBadRequest, "This gateway has no "+name
	if way := d.ways[ticket.Channel]; way != nil {
		link, err := way(ctx, ticket.ShortCode)
		if err == nil {
			return link, nil
		}
		status, fault = http.StatusServiceUnavailable, "This gateway cannot reach "+name+" now"
	}
	return "", api.Problem(status, "CHANNEL_UNAVAILABLE", fmt.Sprintf("%s. Log in with %s.", fault, strings.Join(others, " or ")))
}

// A login is a row of its table.
type login struct {
	hash, client, address, userID string
	confirmed                     bool
	expires                       time.Time
}

func find(r store.Reader, column, value string) (login, error) {
	return store.One(r, func(l *login) []any {
		return []any{&l.hash, &l.client, &l.address, &l.userID, &l.confirmed, store.Time(&l.expires)}
	}, `SELECT hash, client, address, COALESCE(user_id, ''), confirmed, expires_at FROM logins WHERE `+column+` = $1 AND expires_at > $2`, value, store.Now())
}

// Collect reports a login's state, having waited a while for it to be another than known; LoginDone waits for nothing.
// The one call that returns LoginDone has added a device, and run signIn in the same transaction.
func (d *Desk) Collect(ctx context.Context, secret string, known protocol.LoginState, signIn func(*store.Tx, access.Device) error) (protocol.LoginState, error) {
	hash := access.Hash(secret)
	waiting, wake := context.WithTimeout(ctx, longPoll)
	defer wake()
	defer d.changed.Subscribe(func(changed string) {
		if changed == hash {
			wake()
		}
	})()
	for {
		l, err := find(d.db.Read(ctx), "hash", hash)
		state := protocol.LoginWaiting
		switch {
		case errors.Is(err, store.ErrNotFound):
			return protocol.LoginOver, nil
		case err != nil:
			return state, err
		case l.confirmed:
			return d.finish(ctx, l, signIn)
		case l.userID != "":
			state = protocol.LoginClaimed
		}
		if state != known || waiting.Err() != nil {
			return state, nil
		}
		<-waiting.Done()
	}
}

func (d *Desk) finish(ctx context.Context, l login, signIn func(*store.Tx, access.Device) error) (state protocol.LoginState, err error) {
	id := uuid.NewString()
	device := access.Device{ID: id, UserID: l.userID, Channel: d.server.Sessions.Name(), Source: id, Label: l.client, Paired: time.Now(), Seen: time.Now()}
	err = d.db.Write(ctx, func(tx *store.Tx) error {
		state = protocol.LoginOver
		if first, err := tx.Change(`DELETE FROM logins WHERE hash = $1`, l.hash); first == 0 {
			return err
		}
		state = protocol.LoginDone
		if err := d.server.Gateway.Directory.AddDevice(tx, device); err != nil {
			return err
		}
		return signIn(tx, device)
	})
	return state, err
}
