package api

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"
	"time"

	"claw/internal/access"
	"claw/internal/protocol"
	"claw/internal/store"
)

// The owner's terminal is a device that needs no pairing.
const (
	ConsoleChannel = "cli"
	ConsoleChat    = protocol.ConsoleSession
)

// Kinds of token, and how long they last.
const (
	AccessToken  = "access"
	RefreshToken = "refresh"

	accessLife  = 12 * time.Hour
	refreshLife = 30 * 24 * time.Hour
	// refreshGrace lets a second process present the refresh token that the first has just used.
	refreshGrace = 2 * time.Minute
)

func unauthorised(err error) error {
	if errors.Is(err, access.ErrBadToken) || errors.Is(err, store.ErrNotFound) {
		return Problem(http.StatusUnauthorized, "AUTH_EXPIRED", "Token invalid or expired")
	}
	return err
}

// Authenticate finds out who sent a request. Where it comes from proves nothing.
func (s *Server) Authenticate(r *http.Request) (Caller, error) {
	secret := bearer(r)
	if secret == "" {
		return Caller{}, Problem(http.StatusUnauthorized, "AUTH_REQUIRED", "Not authenticated: the token is missing or expired")
	}
	kind := AccessToken
	if strings.HasPrefix(secret, keyPrefix) {
		if err := s.SameOrigin(r); err != nil {
			return Caller{}, err
		}
		kind, secret = browserToken, s.browserSecret(r, secret)
	}
	token, err := s.directory.Authenticate(r.Context(), kind, secret)
	if err != nil {
		return Caller{}, unauthorised(err)
	}
	user, err := s.directory.User(r.Context(), token.UserID)
	return Caller{user, token}, unauthorised(err)
}

// bearer is the secret that a request carries, or "".
func bearer(r *http.Request) string {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	switch {
	case strings.EqualFold(scheme, "Bearer"):
		return strings.TrimSpace(secret)
	case r.Header.Get("Upgrade") != "": // a WebSocket client may be unable to set a header
		return cmp.Or(strings.TrimPrefix(bearerProtocol(r), "bearer."), r.URL.Query().Get("token"))
	}
	return ""
}

func bearerProtocol(r *http.Request) string {
	for offered := range strings.SplitSeq(r.Header.Get("Sec-WebSocket-Protocol"), ",") {
		if offered = strings.TrimSpace(offered); strings.HasPrefix(offered, "bearer.") {
			return offered
		}
	}
	return ""
}

// IssueTokens signs a user's device in.
func (s *Server) IssueTokens(tx *store.Tx, userID, deviceID string) (protocol.Tokens, error) {
	refresh := access.Token{Kind: RefreshToken, UserID: userID, DeviceID: deviceID, Expires: time.Now().Add(refreshLife)}
	secret, err := s.directory.Issue(tx, refresh)
	if err != nil {
		return protocol.Tokens{}, err
	}
	return s.issueAccess(tx, refresh, secret)
}

// issueAccess pairs a refresh token with a new access token.
func (s *Server) issueAccess(tx *store.Tx, refresh access.Token, refreshSecret string) (protocol.Tokens, error) {
	secret, err := s.directory.Issue(tx, access.Token{Kind: AccessToken, UserID: refresh.UserID, DeviceID: refresh.DeviceID, Expires: time.Now().Add(accessLife)})
	return protocol.Tokens{
		UserID: refresh.UserID, AccessToken: secret, ExpiresIn: int64(accessLife.Seconds()),
		RefreshToken: refreshSecret, RefreshExpiresIn: int64(time.Until(refresh.Expires).Round(time.Second).Seconds()),
	}, err
}

// OwnerTokens signs in whoever has access to the gateway's home.
func (s *Server) OwnerTokens(ctx context.Context) (tokens protocol.Tokens, err error) {
	console, err := s.directory.Device(ctx, ConsoleChannel, ConsoleChat)
	if err != nil {
		return tokens, err
	}
	err = s.db.Write(ctx, func(tx *store.Tx) (err error) {
		tokens, err = s.IssueTokens(tx, console.UserID, console.ID)
		return err
	})
	return tokens, err
}

func (s *Server) refresh(w http.ResponseWriter, r *http.Request) error {
	var body struct {
		Secret string `json:"refresh_token"`
		Keep   bool   `json:"keep"` // the client has nowhere to store a new one
	}
	if err := Decode(w, r, &body); err != nil {
		return err
	}
	tokens, err := s.rotate(r.Context(), body.Secret, body.Keep)
	return Result(w, tokens, unauthorised(err))
}

func (s *Server) rotate(ctx context.Context, secret string, keep bool) (tokens protocol.Tokens, err error) {
	if subtle.ConstantTimeCompare([]byte(secret), []byte(s.HomeSecret)) == 1 {
		return s.OwnerTokens(ctx)
	}
	old, err := s.directory.Authenticate(ctx, RefreshToken, secret)
	if err != nil {
		return tokens, err
	}
	err = s.db.Write(ctx, func(tx *store.Tx) (err error) {
		if keep {
			tokens, err = s.issueAccess(tx, old, secret)
			return err
		}
		if tokens, err = s.IssueTokens(tx, old.UserID, old.DeviceID); err != nil {
			return err
		}
		return s.directory.Expire(tx, secret, time.Now().Add(refreshGrace))
	})
	return tokens, err
}
