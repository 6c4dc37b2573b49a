package client

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"claw/internal/protocol"
)

// renewAhead is how long before its end an access token is replaced.
const renewAhead = 10 * time.Minute

func (c Credentials) lasts(d time.Duration) bool {
	return c.AccessToken != "" && (c.ExpiresAt.IsZero() || time.Until(c.ExpiresAt) > d)
}

// Credentials returns those in use, having renewed them if they end soon. After an error they are the old ones.
func (c *Client) Credentials(ctx context.Context) (Credentials, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.credentials.lasts(renewAhead) {
		if err := c.renew(ctx); err != nil && !c.credentials.lasts(0) {
			return c.credentials, err
		}
	}
	return c.credentials, nil
}

// authorised runs a request with a fresh access token and, if the gateway refuses that, once more with a new one.
func (c *Client) authorised(ctx context.Context, request func(token string) error) error {
	used, err := c.Credentials(ctx)
	if err != nil {
		return err
	}
	if err = request(used.AccessToken); Status(err) != http.StatusUnauthorized {
		return err
	}
	c.mu.Lock()
	if c.credentials.AccessToken == used.AccessToken {
		_ = c.renew(ctx) // the first refusal says more
	}
	token := c.credentials.AccessToken
	c.mu.Unlock()
	if token == used.AccessToken {
		return err
	}
	return request(token)
}

// renew gets new tokens. Of the processes that share a home, one asks the gateway and the others read what it saved.
func (c *Client) renew(ctx context.Context) error {
	if c.Beacon.Secret == "" && c.credentials.RefreshToken == "" {
		return c.missing
	} else if !c.stored {
		return c.refresh(ctx)
	}
	return locked(c.Home, func() error {
		var saved Credentials
		_ = readJSON(CredentialsPath(c.Home), &saved) // as good as none
		same := saved.APIURL == c.credentials.APIURL && saved.UserID == c.credentials.UserID
		switch {
		case same && saved.AccessToken != c.credentials.AccessToken: // another process has renewed them
			c.credentials = saved
			if saved.lasts(renewAhead) {
				return nil
			}
		case !same && saved.AccessToken != "" && saved.Provider != LocalProvider: // another login has the file now
			c.stored = false
			return c.refresh(ctx)
		case !same && c.Beacon.Secret == "": // logged out meanwhile
			return c.missing
		}
		if err := c.refresh(ctx); err != nil {
			return err
		}
		return c.credentials.Save(c.Home)
	})
}

// refresh asks the gateway. A client with nowhere to save a new refresh token keeps its old one.
func (c *Client) refresh(ctx context.Context) error {
	var tokens protocol.Tokens
	body := map[string]any{"refresh_token": cmp.Or(c.Beacon.Secret, c.credentials.RefreshToken), "keep": !c.stored}
	if err := c.DoOpen(ctx, http.MethodPost, "/auth/refresh", body, &tokens); err != nil {
		return err
	}
	if c.Beacon.Secret != "" {
		c.credentials = NewCredentials(LocalProvider, c.Beacon.URL, tokens)
	} else {
		c.credentials.renew(tokens)
	}
	return nil
}

// Revoke makes the gateway forget the tokens. It is no error if they are worthless already.
func (c *Client) Revoke(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	current, err := c.Credentials(ctx)
	if err == nil {
		err = c.Do(ctx, http.MethodPost, "/auth/logout", protocol.Tokens{AccessToken: current.AccessToken, RefreshToken: current.RefreshToken}, nil)
	}
	if Status(err) == http.StatusUnauthorized {
		return nil
	}
	return err
}
