package api

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/store"
)

// A browser's secret is split in two, and neither half tells anything of it. One
// half is a cookie, which no script can read, but which browsers also send to every
// other port of the host. The other is a key that the page keeps for its own origin
// alone, and sends where other clients send their token.
const (
	browserToken = "browser"
	browserLife  = 90 * 24 * time.Hour
	keyPrefix    = "page_"
)

// SignIn stores the requesting browser as a device and signs it in, as part of tx, and returns the page's key.
// What is pushed to the device goes to the session that bears its id, which the page follows in every view.
func (s *Server) SignIn(tx *store.Tx, w http.ResponseWriter, r *http.Request, device access.Device) (key string, err error) {
	device.Chat = SessionChat(device.UserID, device.ID)
	if err := s.directory.AddDevice(tx, device); err != nil {
		return "", err
	}
	secret, err := s.directory.Issue(tx, access.Token{Kind: browserToken, UserID: device.UserID, DeviceID: device.ID, Expires: time.Now().Add(browserLife)})
	pad, masked := make([]byte, len(secret)), []byte(secret)
	_, _ = rand.Read(pad) // it never fails
	subtle.XORBytes(masked, masked, pad)
	tx.OnCommit(func() {
		http.SetCookie(w, &http.Cookie{
			Name: s.cookieName(), Value: hex.EncodeToString(masked), Path: "/", MaxAge: int(browserLife.Seconds()),
			HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: strings.HasPrefix(r.Header.Get("Origin"), "https:"),
		})
	})
	return keyPrefix + hex.EncodeToString(pad), err
}

// cookieName differs between gateways, so that two on one host leave each other's cookie alone.
func (s *Server) cookieName() string { return "claw_" + access.Hash(s.directory.OwnerID())[:8] }

// browserSecret joins a page's key and its request's cookie. It is "" if they are no pair.
func (s *Server) browserSecret(r *http.Request, key string) string {
	cookie, err := r.Cookie(s.cookieName())
	if err != nil {
		return ""
	}
	secret, _ := hex.DecodeString(cookie.Value) // what is not hex gives a wrong secret
	pad, _ := hex.DecodeString(strings.TrimPrefix(key, keyPrefix))
	return string(secret[:subtle.XORBytes(secret, secret, pad)])
}

// SameOrigin refuses a request that a browser makes for a page that is not the gateway's own. Another port is another origin.
func (s *Server) SameOrigin(r *http.Request) error {
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	from, err := url.Parse(origin)
	sameHost := err == nil && strings.EqualFold(from.Host, r.Host)
	own := origin == "" || sameHost || strings.EqualFold(origin, s.publicOrigin())
	if !own || site == "cross-site" || site == "same-site" {
		return Problem(http.StatusForbidden, "BAD_ORIGIN", "This request comes from a page that is not Claw's. Behind a proxy, set [server].public_url to the address that you use.")
	}
	return nil
}

// publicOrigin is what a page's Origin is behind a proxy, which may change the Host. It is "" without one.
func (s *Server) publicOrigin() string {
	public, err := url.Parse(s.Config.PublicURL)
	if err != nil || public.Host == "" {
		return ""
	}
	return public.Scheme + "://" + public.Host
}
