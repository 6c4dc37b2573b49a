// Package login signs a program in, by a yes from a chat that is paired already.
//
// The client gets a code to show and a secret to keep. Its user sends the code
// from the chat, reads what is being signed in, and confirms. Only then, once,
// and only for the secret, are there tokens. The yes repeats a PIN from that
// question, so nobody can prepare it for the user to paste.
//
// Anyone may start a login, so only so many are recorded. Past that the client
// gets a long code, which follows from its secret and needs no record until a
// user sends it. So strangers can neither fill the database nor keep anyone out.
package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"claw/internal/api"
	"claw/internal/protocol"
	"claw/internal/store"
	"claw/internal/text"
)

const (
	life = 5 * time.Minute
	// Of the logins that wait, so many are recorded: from one address, and in all.
	maxPerAddress, maxRecorded = 60, 5000
	// byCode is the channel of a login that any chat may confirm, with no link.
	byCode = "code"
)

// A Way returns the link that opens a chat with the gateway, ready to send a code.
type Way func(ctx context.Context, code string) (link string, err error)

// A Desk holds the logins in progress.
type Desk struct {
	server  *api.Server
	db      *store.DB
	ways    map[string]Way
	changed store.Topic[string] // a login's key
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

// A login is a row of its table.
type login struct {
	key, code       string // the key is the long code of its secret
	client, address string // unknown unless it was recorded at its start
	userID, pin     string // who has sent the code, and what they were shown
	confirmed       bool
	expires         time.Time
}

func (l login) over() bool { return !time.Now().Before(l.expires) }

func (l login) label() string { return cmp.Or(l.client, "a command line") }

// find returns a login by its short or its long code.
func find(r store.Reader, code string) (login, error) {
	return store.One(r, func(l *login) []any {
		return []any{&l.key, &l.code, &l.client, &l.address, &l.userID, &l.pin, &l.confirmed, store.Time(&l.expires)}
	}, `SELECT hash, code, client, address, COALESCE(user_id, ''), pin, confirmed, expires_at FROM logins WHERE code = $1 OR hash = $1`, code)
}

// record stores a login, and drops old ones. One that is over stays until its secret is too, or its long code would work again.
func record(tx *store.Tx, l login) error {
	if err := tx.Exec(`DELETE FROM logins WHERE expires_at < $1`, time.Now().Add(-life).UnixMilli()); err != nil {
		return err
	}
	return tx.Exec(`INSERT INTO logins (hash, code, client, address, expires_at) VALUES ($1, $2, $3, $4, $5)`,
		l.key, l.code, l.client, l.address, store.Time(&l.expires))
}

// spend ends a login that is confirmed, and reports whether this call was the one to do so.
func (l login) spend(tx *store.Tx) (first bool, err error) {
	changed, err := tx.Change(`UPDATE logins SET confirmed = FALSE, expires_at = $2 WHERE hash = $1 AND confirmed`, l.key, store.Now())
	return changed > 0, err
}

// begin starts a login for a client at an address.
func (d *Desk) begin(ctx context.Context, request protocol.LoginRequest, address string) (ticket protocol.LoginTicket, err error) {
	expires := time.Now().Add(life).UTC().Truncate(time.Second)
	ticket = protocol.LoginTicket{Secret: newSecret(expires), Channel: cmp.Or(request.Channel, byCode), ExpiresAt: expires}
	l := login{
		key: longCode(ticket.Secret), code: newCode(shortLength), expires: expires,
		client: text.Line(request.Client, 60), address: address,
	}
	room, err := hasRoom(d.db.Read(ctx), address)
	if err != nil {
		return ticket, err
	}
	ticket.ShortCode = display(l.key)
	if room {
		ticket.ShortCode = display(l.code)
	}
	if ticket.URL, err = d.link(ctx, ticket); err != nil || !room {
		return ticket, err
	}
	return ticket, d.db.Write(ctx, func(tx *store.Tx) error { return record(tx, l) })
}

// hasRoom reports whether one more login from an address may be recorded. Those that start at the same moment do not count.
func hasRoom(r store.Reader, address string) (bool, error) {
	return store.One(r, store.Column[bool], `SELECT COUNT(*) < $1 AND COUNT(*) FILTER (WHERE address = $2) < $3 FROM logins WHERE expires_at > $4`,
		maxRecorded, address, maxPerAddress, store.Now())
}

// link is the address that sends a ticket's code on its channel, if it has one.
func (d *Desk) link(ctx context.Context, ticket protocol.LoginTicket) (string, error) {
	if ticket.Channel == byCode {
		return "", nil
	}
	name := cmp.Or(map[string]string{"whatsapp": "WhatsApp", "telegram": "Telegram"}[ticket.Channel], text.Line(ticket.Channel, 20))
	status, fault := http.StatusBadRequest, "This gateway has no "+name
	if way := d.ways[ticket.Channel]; way != nil {
		link, err := way(ctx, ticket.ShortCode)
		if err == nil {
			return link, nil
		}
		status, fault = http.StatusServiceUnavailable, "This gateway cannot reach "+name+" now"
	}
	others := []string{"`claw login`"}
	for _, channel := range slices.Sorted(maps.Keys(d.ways)) {
		if channel != ticket.Channel {
			others = append(others, "`claw login --"+channel+"`")
		}
	}
	return "", api.Problem(status, "CHANNEL_UNAVAILABLE", fmt.Sprintf("%s. Log in with %s.", fault, strings.Join(others, " or ")))
}

// state says how far the login of a secret has come. LoginDone means that it is confirmed, and its tokens wait.
func (d *Desk) state(ctx context.Context, secret string) (protocol.LoginState, login, error) {
	if !isLive(secret) {
		return protocol.LoginOver, login{}, nil
	}
	l, err := find(d.db.Read(ctx), longCode(secret))
	switch {
	case errors.Is(err, store.ErrNotFound): // it has a long code, which nobody has sent yet
		return protocol.LoginWaiting, l, nil
	case err != nil || l.over():
		return protocol.LoginOver, l, err
	case l.confirmed:
		return protocol.LoginDone, l, nil
	case l.userID != "":
		return protocol.LoginClaimed, l, nil
	}
	return protocol.LoginWaiting, l, nil
}
