package client

import (
	"os"
	"strings"
)

// Chosen reports whether the user picked the gateway, by the environment or a login, and it is not simply the one that has this home.
func (c *Client) Chosen() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	loggedIn := c.credentials.Provider != "" && c.credentials.Provider != LocalProvider
	return c.beacon.Secret == "" && (loggedIn || strings.TrimSpace(os.Getenv("CLAW_API_URL")) != "")
}

// At reports whether the client's gateway is the one at an address.
func (c *Client) At(url string) bool { return sameGateway(c.URL, url) }
