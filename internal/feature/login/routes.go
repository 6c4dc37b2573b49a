package login

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/google/uuid"

	"claw/internal/access"
	"claw/internal/api"
	"claw/internal/clock"
	"claw/internal/protocol"
	"claw/internal/store"
)

// longPoll stays below the time-outs of common proxies.
const longPoll = 25 * time.Second

func (d *Desk) start(w http.ResponseWriter, r *http.Request) error {
	var request protocol.LoginRequest
	if err := api.Decode(w, r, &request); err != nil {
		return err
	}
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	ticket, err := d.begin(r.Context(), request, address)
	return api.Result(w, protocol.Envelope[protocol.LoginTicket]{Data: ticket}, err)
}

// poll reports a login's state, having waited a while for it to be another than the client knows.
func (d *Desk) poll(w http.ResponseWriter, r *http.Request) error {
	ctx, secret := r.Context(), api.Param(r, "code")
	known, _ := strconv.Atoi(api.Param(r, "known")) // without it, the answer comes at once
	key, changed := longCode(secret), clock.NewBell()
	defer d.changed.Subscribe(func(changedKey string) {
		if changedKey == key {
			changed.Ring()
		}
	})()
	state, l, err := d.state(ctx, secret)
	if err == nil && state != protocol.LoginDone && state == protocol.LoginState(known) && changed.Sleep(ctx, longPoll) {
		state, l, err = d.state(ctx, secret)
	}
	poll := protocol.LoginPoll{State: state}
	if err == nil && state == protocol.LoginDone {
		poll, err = d.finish(ctx, l)
	}
	return api.Result(w, poll, err)
}

// finish makes a confirmed login a device with tokens, once.
func (d *Desk) finish(ctx context.Context, l login) (poll protocol.LoginPoll, err error) {
	directory := d.server.Gateway.Directory
	user, err := directory.User(ctx, l.userID)
	if err != nil {
		return poll, err
	}
	id, now := uuid.NewString(), time.Now()
	device := access.Device{ID: id, UserID: user.ID, Channel: d.server.Sessions.Name(), Source: id, Label: l.label(), Paired: now, Seen: now}
	err = d.db.Write(ctx, func(tx *store.Tx) error {
		poll = protocol.LoginPoll{State: protocol.LoginOver}
		if first, err := l.spend(tx); !first {
			return err
		}
		if err := directory.AddDevice(tx, device); err != nil {
			return err
		}
		tokens, err := d.server.IssueTokens(tx, user.ID, device.ID)
		poll = protocol.LoginPoll{State: protocol.LoginDone, Tokens: &tokens, DisplayName: user.Name}
		return err
	})
	return poll, err
}

// logout removes the device that a login made. Any other device, such as the console, stays, and loses only the tokens given.
func (d *Desk) logout(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	var tokens protocol.Tokens
	if r.ContentLength != 0 {
		if err := api.Decode(w, r, &tokens); err != nil {
			return err
		}
	}
	g := d.server.Gateway
	err := d.db.Write(r.Context(), func(tx *store.Tx) error {
		devices, err := g.Directory.Devices(tx, caller.ID)
		if err != nil {
			return err
		}
		for _, device := range devices {
			if device.ID == caller.Token.DeviceID && device.Channel == d.server.Sessions.Name() {
				return g.Evict(tx, device)
			}
		}
		if err := g.Directory.Expire(tx, tokens.AccessToken, time.Now()); err != nil {
			return err
		}
		return g.Directory.Expire(tx, tokens.RefreshToken, time.Now())
	})
	return api.Result(w, map[string]bool{"logged_out": true}, err)
}
