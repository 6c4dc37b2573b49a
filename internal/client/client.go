// Package client talks to a gateway's /cli/v1: it finds the gateway, keeps the credentials fresh, and holds a chat.
package client

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"claw/internal/protocol"
	"claw/internal/text"
)

const defaultURL = "http://127.0.0.1:7878"

// ErrNotAuthenticated means that there are no credentials for the gateway.
var ErrNotAuthenticated = errors.New("Not authenticated. Start a gateway with `claw serve`, or run `claw login`.") //nolint:staticcheck // clients match these words

// A Client is one user's access to one gateway. Goroutines may share it.
type Client struct {
	Home   string
	URL    string
	Beacon protocol.Beacon // set if the gateway is this home's own

	missing error // says why there are no credentials

	mu          sync.Mutex
	credentials Credentials
	stored      bool // the credentials are the home's file
}

// New finds the gateway and the credentials, from the environment and the home. It contacts nobody.
func New(home string) (*Client, error) {
	c := &Client{Home: home, stored: true, missing: ErrNotAuthenticated}
	var beacon protocol.Beacon
	_ = readJSON(filepath.Join(home, protocol.BeaconFile), &beacon) // without it, this is just not the gateway's home
	if err := readJSON(CredentialsPath(home), &c.credentials); err != nil {
		c.credentials, c.missing = Credentials{}, fmt.Errorf("%w (%w)", ErrNotAuthenticated, err)
	}
	issuer := cmp.Or(c.credentials.APIURL, beacon.URL, defaultURL)
	if c.credentials.Provider == LocalProvider && beacon.URL != "" && beacon.URL != issuer { // the gateway has moved
		c.credentials, issuer = Credentials{}, beacon.URL
	}
	c.URL = strings.TrimRight(cmp.Or(variable("CLAW_API_URL"), issuer), "/")
	if !text.IsWebAddress(c.URL) {
		return nil, fmt.Errorf("the gateway's address %q must start with http:// or https://", c.URL)
	}
	access, refresh := variable("CLAW_ACCESS_TOKEN"), variable("CLAW_REFRESH_TOKEN")
	if access != "" || refresh != "" {
		c.credentials, c.stored = Credentials{Provider: EnvProvider, AccessToken: access, RefreshToken: refresh}, false
		return c, nil
	}
	if !sameGateway(c.URL, issuer) && c.credentials.AccessToken != "" { // stored tokens go only to the address that issued them
		c.credentials, c.stored = Credentials{}, false
		c.missing = fmt.Errorf("%w (the saved credentials are for %s)", ErrNotAuthenticated, issuer)
	}
	if sameGateway(c.URL, beacon.URL) && (c.credentials.AccessToken == "" || c.credentials.Provider == LocalProvider) {
		c.Beacon = beacon
	}
	return c, nil
}

// Local returns the owner's client of the gateway that runs on a home, whatever the environment and the credentials say.
func Local(home string) (*Client, error) {
	c := &Client{Home: home, missing: ErrNotAuthenticated}
	err := readJSON(filepath.Join(home, protocol.BeaconFile), &c.Beacon)
	c.URL = c.Beacon.URL
	return c, err
}

// Saved returns a client for the credentials in a home's file, whatever the environment says.
func Saved(home string) *Client {
	c := &Client{Home: home, missing: ErrNotAuthenticated}
	_ = readJSON(CredentialsPath(home), &c.credentials) // as good as none
	c.URL = cmp.Or(c.credentials.APIURL, defaultURL)
	return c
}

func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func sameGateway(a, b string) bool {
	plain := strings.NewReplacer("//localhost:", "//127.0.0.1:")
	return strings.EqualFold(plain.Replace(strings.TrimRight(a, "/")), plain.Replace(strings.TrimRight(b, "/")))
}

// Chosen reports whether the user picked the gateway, by the environment or a login, and it is not simply the one that has this home.
func (c *Client) Chosen() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	loggedIn := c.credentials.Provider != "" && c.credentials.Provider != LocalProvider
	return c.Beacon.Secret == "" && (loggedIn || variable("CLAW_API_URL") != "")
}

// FromEnvironment reports whether the tokens are those of CLAW_ACCESS_TOKEN and CLAW_REFRESH_TOKEN.
func (c *Client) FromEnvironment() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.stored && c.credentials.Provider == EnvProvider
}

// At reports whether the client's gateway is the one at an address.
func (c *Client) At(url string) bool { return sameGateway(c.URL, url) }
