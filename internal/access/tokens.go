package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"claw/internal/store"
)

// A Token is what a secret proves. Only the secret's hash is stored.
type Token struct {
	Kind     string // a secret is good only for the kind that it was issued as
	UserID   string
	DeviceID string // removing the device revokes the token
	Expires  time.Time
}

// DeviceToken is the kind of token with which a new connection shows that it is a paired device.
const DeviceToken = "device"

// SecretPrefix begins every token's secret.
const SecretPrefix = "claw_"

// ErrBadToken is the error for a secret that is unknown, revoked or too old.
var ErrBadToken = errors.New("token invalid or expired")

// Hash is the stored form of a secret.
func Hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Issue stores a token and returns its secret, made of letters, digits and "_".
func (d *Directory) Issue(tx *store.Tx, t Token) (secret string, err error) {
	if err := tx.Exec(`DELETE FROM tokens WHERE device_id = $1 AND expires_at < $2`, t.DeviceID, store.Now()); err != nil {
		return "", err
	}
	secret = SecretPrefix + rand.Text()
	return secret, tx.Exec(`INSERT INTO tokens (hash, kind, user_id, device_id, expires_at) VALUES ($1, $2, $3, NULLIF($4, ''), $5)`,
		Hash(secret), t.Kind, t.UserID, t.DeviceID, store.Time(&t.Expires))
}

// Authenticate returns the token that a secret proves, or ErrBadToken.
func (d *Directory) Authenticate(ctx context.Context, kind, secret string) (Token, error) {
	t, err := store.One(d.db.Read(ctx),
		func(t *Token) []any { return []any{&t.Kind, &t.UserID, &t.DeviceID, store.Time(&t.Expires)} },
		`SELECT kind, user_id, COALESCE(device_id, ''), expires_at FROM tokens WHERE hash = $1 AND kind = $2 AND expires_at > $3`,
		Hash(secret), kind, store.Now())
	if errors.Is(err, store.ErrNotFound) {
		err = ErrBadToken
	}
	return t, err
}

// Expire makes a secret worthless from the given time on, unless it is so sooner.
func (d *Directory) Expire(tx *store.Tx, secret string, at time.Time) error {
	return tx.Exec(`UPDATE tokens SET expires_at = $2 WHERE hash = $1 AND expires_at > $2`, Hash(secret), store.Time(&at))
}
