package webui

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"

	"claw/internal/access"
	"claw/internal/api"
	"claw/internal/store"
)

const (
	linkToken = "link"
	// LinkLife is how long a sign-in link waits to be opened.
	LinkLife = 15 * time.Minute
)

// Link returns an address that signs one browser in as a user. Unpairing the device that asked, if one is given, cancels it.
// The secret follows the "#", so no proxy logs it and no link preview spends it.
func (s *Site) Link(ctx context.Context, origin, userID, deviceID string) (link string, err error) {
	g := s.Server.Gateway
	err = g.DB.Write(ctx, func(tx *store.Tx) error {
		secret, err := g.Directory.Issue(tx, access.Token{Kind: linkToken, UserID: userID, DeviceID: deviceID, Expires: time.Now().Add(LinkLife)})
		link = origin + "/#link=" + secret
		return err
	})
	return link, err
}

func (s *Site) link(w http.ResponseWriter, r *http.Request, caller api.Caller) error {
	link, err := s.Link(r.Context(), s.Server.Origin(r), caller.ID, caller.Token.DeviceID)
	return api.Result(w, map[string]string{"url": link}, err)
}

// signIn makes the browser a device, which `devices` lists and `unpair` removes.
func (s *Site) signIn(w http.ResponseWriter, r *http.Request) (err error) {
	var proof struct{ Link, Code string }
	if err := s.Server.SameOrigin(r); err != nil {
		return err
	}
	if err := api.Decode(w, r, &proof); err != nil {
		return err
	}
	var key string
	signIn := func(tx *store.Tx, device access.Device) (err error) {
		key, err = s.Server.SignIn(tx, w, r, device)
		return err
	}
	device := access.Device{Channel: s.Server.Sessions.Name(), Label: browserName(r.UserAgent())}
	if proof.Code != "" {
		address, _, _ := net.SplitHostPort(r.RemoteAddr)
		err = s.Redeem(r.Context(), proof.Code, address, device, signIn)
	} else {
		err = s.spendLink(r, proof.Link, device, signIn)
	}
	return api.Result(w, map[string]string{"key": key}, err)
}

func (s *Site) spendLink(r *http.Request, secret string, device access.Device, signIn func(*store.Tx, access.Device) error) error {
	ctx, g := r.Context(), s.Server.Gateway
	already, _ := s.Server.Authenticate(r) // most are not signed in
	token, err := g.Directory.Authenticate(ctx, linkToken, secret)
	if err == nil {
		id, now := uuid.NewString(), time.Now()
		device.ID, device.Source, device.UserID, device.Paired, device.Seen = id, id, token.UserID, now, now
		err = g.DB.Write(ctx, func(tx *store.Tx) error {
			if spent, err := tx.Change(`DELETE FROM tokens WHERE hash = $1`, access.Hash(secret)); spent == 0 {
				return cmp.Or(err, access.ErrBadToken)
			}
			if already.ID == token.UserID { // it stays the device that it is, and needs no new key
				return nil
			}
			return signIn(tx, device)
		})
	}
	if errors.Is(err, access.ErrBadToken) {
		return api.Problem(http.StatusForbidden, "BAD_LINK", "That link has been used, or is more than 15 minutes old.")
	}
	return err
}

// browserName is a device's first label, such as "Firefox on Linux". Browsers also name their ancestors, so order matters.
func browserName(userAgent string) string {
	type sign struct{ mark, name string }
	first := func(signs []sign) string {
		for _, s := range signs {
			if strings.Contains(userAgent, s.mark) {
				return s.name
			}
		}
		return ""
	}
	browser := first([]sign{{"Edg", "Edge"}, {"Firefox", "Firefox"}, {"FxiOS", "Firefox"}, {"Chrom", "Chrome"}, {"CriOS", "Chrome"}, {"Safari", "Safari"}, {"", "Browser"}})
	system := first([]sign{{"Android", "Android"}, {"iPhone", "iPhone"}, {"iPad", "iPad"}, {"Mac", "macOS"}, {"Windows", "Windows"}, {"Linux", "Linux"}})
	if system == "" {
		return browser
	}
	return browser + " on " + system
}
