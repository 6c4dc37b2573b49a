package login

import (
	"net/http"
	"strconv"
	"time"

	"claw/internal/access"
	"claw/internal/api"
	"claw/internal/protocol"
	"claw/internal/store"
)

func (d *Desk) start(w http.ResponseWriter, r *http.Request) error {
	var request protocol.LoginRequest
	if err := api.Decode(w, r, &request); err != nil {
		return err
	}
	ticket, err := d.Begin(r, request)
	if err != nil {
		return err
	}
	return api.Respond(w, protocol.Envelope[protocol.LoginTicket]{Data: ticket})
}

func (d *Desk) poll(w http.ResponseWriter, r *http.Request) (err error) {
	known, _ := strconv.Atoi(api.Param(r, "known")) // without it, the answer comes at once
	var poll protocol.LoginPoll
	poll.State, err = d.Collect(r.Context(), api.Param(r, "code"), protocol.LoginState(known), func(tx *store.Tx, device access.Device) error {
		tokens, err := d.server.IssueTokens(tx, device.UserID, device.ID)
		poll.Tokens = &tokens
		return err
	})
	if err != nil {
		return err
	}
	if poll.State == protocol.LoginDone {
		user, _ := d.server.Gateway.Directory.User(r.Context(), poll.UserID) // the tokens matter more than the name
		poll.DisplayName = user.Name
	}
	return api.Respond(w, poll)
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
	if err != nil {
		return err
	}
	return api.Respond(w, map[string]bool{"logged_out": true})
}
