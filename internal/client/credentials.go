package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"claw/internal/disk"
	"claw/internal/protocol"
	"claw/internal/text"
)

// Credentials is the content of credentials.json.
type Credentials struct {
	SchemaVersion    int       `json:"schema_version"`
	Provider         string    `json:"provider"`
	AccessToken      string    `json:"access_token"`
	RefreshToken     string    `json:"refresh_token"`
	ExpiresAt        time.Time `json:"expires_at,omitzero"`
	RefreshExpiresAt time.Time `json:"refresh_expires_at,omitzero"`
	UserID           string    `json:"user_id,omitempty"`
	LoggedInAt       time.Time `json:"logged_in_at,omitzero"`
	APIURL           string    `json:"api_url,omitempty"`
}

// The values of Provider, beside the ways to log in.
const (
	LocalProvider = "local" // proved by access to the gateway's home
	EnvProvider   = "env"   // from CLAW_ACCESS_TOKEN and CLAW_REFRESH_TOKEN
)

// NewCredentials records a login at a gateway.
func NewCredentials(provider, apiURL string, t protocol.Tokens) Credentials {
	c := Credentials{SchemaVersion: 2, Provider: provider, APIURL: apiURL, LoggedInAt: time.Now().UTC().Truncate(time.Second)}
	c.renew(t)
	return c
}

func (c *Credentials) renew(t protocol.Tokens) {
	now := time.Now().UTC().Truncate(time.Second)
	c.AccessToken, c.RefreshToken, c.UserID = t.AccessToken, t.RefreshToken, t.UserID
	c.ExpiresAt = now.Add(time.Duration(t.ExpiresIn) * time.Second)
	c.RefreshExpiresAt = now.Add(time.Duration(t.RefreshExpiresIn) * time.Second)
}

// CredentialsPath is where a home keeps its credentials.
func CredentialsPath(home string) string { return filepath.Join(home, "credentials.json") }

// Save writes the credentials into a home, readable by this account alone.
func (c Credentials) Save(home string) error { return writeJSON(CredentialsPath(home), c) }

// SignIn replaces a home's credentials.
func SignIn(home string, c Credentials) error {
	return locked(home, func() error { return c.Save(home) })
}

// SignOut deletes a home's credentials and its list of sessions.
func SignOut(home string) error {
	return errors.Join(remove(home, CredentialsPath(home)), ForgetSessions(home))
}

func remove(home, path string) error {
	return locked(home, func() error {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

func writeJSON(path string, value any) error {
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	_ = os.Chmod(path, 0o600) // the new file takes the mode of an old one, if there is one
	return disk.WriteFile(path, append(content, '\n'))
}

// locked runs fn while no other claw process changes the client's files in a home.
func locked(home string, fn func() error) error {
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(home, "client.lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	return errors.Join(fn(), lock.Unlock())
}

// readJSON leaves into as it is if there is no file.
func readJSON(path string, into any) error {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(text.Decode(content)), into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
