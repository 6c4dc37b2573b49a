// Package client talks to a gateway's /cli/v1: it finds the gateway, keeps the credentials fresh, and holds a chat.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"claw/internal/protocol"
)

const (
	defaultURL = "http://127.0.0.1:7878"
	// renewAhead is how long before its end an access token is replaced.
	renewAhead = 10 * time.Minute
)

// ErrNotAuthenticated means that there are no credentials for the gateway.
var ErrNotAuthenticated = errors.New("Not authenticated. Start a gateway with `claw serve`, or run `claw login`.") //nolint:staticcheck // clients match these words

// A Client is one user's access to one gateway.
type Client struct {
	Home string
	URL  string

	credentials Credentials
	stored      bool            // the credentials are the home's file
	beacon      protocol.Beacon // set if the gateway is this home's own
}

// New finds the gateway and the credentials, from the environment and the home. It contacts nobody.
func New(home string) (*Client, error) {
	c := &Client{Home: home, stored: true}
	var beacon protocol.Beacon
	_ = readJSON(filepath.Join(home, protocol.BeaconFile), &beacon) // without it, this is just not the gateway's home
	if err := readJSON(CredentialsPath(home), &c.credentials); err != nil && beacon.URL == "" {
		return nil, err
	}
	issuer := cmp.Or(c.credentials.APIURL, beacon.URL, defaultURL)
	if c.credentials.Provider == LocalProvider && beacon.URL != "" && beacon.URL != issuer { // the gateway has moved
		c.credentials, issuer = Credentials{}, beacon.URL
	}
	c.URL = strings.TrimRight(cmp.Or(strings.TrimSpace(os.Getenv("CLAW_API_URL")), issuer), "/")
	if u, err := url.Parse(c.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("the gateway's address %q must start with http:// or https://", c.URL)
	}
	if token := strings.TrimSpace(os.Getenv("CLAW_ACCESS_TOKEN")); token != "" {
		c.credentials, c.stored = Credentials{Provider: "env", AccessToken: token, RefreshToken: strings.TrimSpace(os.Getenv("CLAW_REFRESH_TOKEN"))}, false
		return c, nil
	}
	if !sameGateway(c.URL, issuer) { // stored tokens go only to the address that issued them
		c.credentials, c.stored = Credentials{}, c.credentials.AccessToken == ""
	}
	if sameGateway(c.URL, beacon.URL) && (c.credentials.AccessToken == "" || c.credentials.Provider == LocalProvider) {
		c.beacon = beacon
	}
	return c, nil
}

// Local returns the owner's client of the gateway that runs on a home, whatever the environment and the credentials say.
func Local(home string) (*Client, error) {
	c := &Client{Home: home}
	err := readJSON(filepath.Join(home, protocol.BeaconFile), &c.beacon)
	c.URL = c.beacon.URL
	return c, err
}

func sameGateway(a, b string) bool {
	plain := strings.NewReplacer("//localhost:", "//127.0.0.1:")
	return strings.EqualFold(plain.Replace(strings.TrimRight(a, "/")), plain.Replace(strings.TrimRight(b, "/")))
}

// authorised runs a request with a fresh access token and, if the gateway refuses that, once more with a new one.
func (c *Client) authorised(ctx context.Context, request func(token string) error) error {
	if ends := c.credentials.ExpiresAt; c.credentials.AccessToken == "" || !ends.IsZero() && time.Until(ends) < renewAhead {
		if err := c.renew(ctx); err != nil && (c.credentials.AccessToken == "" || time.Until(ends) <= 0) {
			return err
		}
	}
	err := request(c.credentials.AccessToken)
	if problem, ok := errors.AsType[*protocol.Problem](err); ok && problem.Status == http.StatusUnauthorized && c.renew(ctx) == nil {
		return request(c.credentials.AccessToken)
	}
	return err
}

// renew gets new tokens. Processes that do so at once each get a good pair, and the file holds one of them.
func (c *Client) renew(ctx context.Context) error {
	secret := cmp.Or(c.beacon.Secret, c.credentials.RefreshToken)
	if secret == "" {
		return ErrNotAuthenticated
	}
	var tokens protocol.Tokens
	if err := c.send(ctx, http.MethodPost, "/auth/refresh", "", map[string]string{"refresh_token": secret}, &tokens); err != nil {
		return err
	}
	if c.beacon.Secret != "" {
		c.credentials = NewCredentials(LocalProvider, c.beacon.URL, tokens)
	} else {
		c.credentials.renew(tokens)
	}
	if !c.stored {
		return nil
	}
	return c.credentials.Save(c.Home)
}

// Do makes a request below /cli/v1 with a JSON body, if any, and decodes the answer into result, if any.
func (c *Client) Do(ctx context.Context, method, path string, body, result any) error {
	return c.authorised(ctx, func(token string) error { return c.send(ctx, method, path, token, body, result) })
}

func (c *Client) send(ctx context.Context, method, path, token string, body, result any) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var content io.Reader
	if body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return err
		}
		content = bytes.NewReader(encoded)
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+protocol.Prefix+path, content)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return c.unreachable(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return problemOf(response)
	}
	if result == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(result)
}

// Unreachable is the error for a gateway that does not answer.
type Unreachable struct {
	URL   string
	Cause error
}

func (u *Unreachable) Error() string {
	return fmt.Sprintf("no gateway answers at %s (%v); start one with `claw serve`", u.URL, u.Cause)
}

func (u *Unreachable) Unwrap() error { return u.Cause }

func (c *Client) unreachable(err error) error {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	return &Unreachable{c.URL, err}
}

func problemOf(response *http.Response) error {
	problem := &protocol.Problem{Status: response.StatusCode}
	_ = json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(problem) // a proxy's page is no JSON
	problem.Message = cmp.Or(problem.Message, response.Status)
	return problem
}
