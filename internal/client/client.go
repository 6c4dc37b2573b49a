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
	"sync"
	"time"

	"claw/internal/protocol"
)

const defaultURL = "http://127.0.0.1:7878"

// ErrNotAuthenticated means that there are no credentials for the gateway.
var ErrNotAuthenticated = errors.New("Not authenticated. Start a gateway with `claw serve`, or run `claw login`.") //nolint:staticcheck // clients match these words

// A Client is one user's access to one gateway. Goroutines may share it.
type Client struct {
	Home string
	URL  string

	beacon  protocol.Beacon // set if the gateway is this home's own
	missing error           // says why there are no credentials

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
	c.URL = strings.TrimRight(cmp.Or(strings.TrimSpace(os.Getenv("CLAW_API_URL")), issuer), "/")
	if u, err := url.Parse(c.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("the gateway's address %q must start with http:// or https://", c.URL)
	}
	access, refresh := strings.TrimSpace(os.Getenv("CLAW_ACCESS_TOKEN")), strings.TrimSpace(os.Getenv("CLAW_REFRESH_TOKEN"))
	if access != "" || refresh != "" {
		c.credentials, c.stored = Credentials{Provider: EnvProvider, AccessToken: access, RefreshToken: refresh}, false
		return c, nil
	}
	if !sameGateway(c.URL, issuer) && c.credentials.AccessToken != "" { // stored tokens go only to the address that issued them
		c.credentials, c.stored = Credentials{}, false
		c.missing = fmt.Errorf("%w (the saved credentials are for %s)", ErrNotAuthenticated, issuer)
	}
	if sameGateway(c.URL, beacon.URL) && (c.credentials.AccessToken == "" || c.credentials.Provider == LocalProvider) {
		c.beacon = beacon
	}
	return c, nil
}

// Local returns the owner's client of the gateway that runs on a home, whatever the environment and the credentials say.
func Local(home string) (*Client, error) {
	c := &Client{Home: home, missing: ErrNotAuthenticated}
	err := readJSON(filepath.Join(home, protocol.BeaconFile), &c.beacon)
	c.URL = c.beacon.URL
	return c, err
}

func sameGateway(a, b string) bool {
	plain := strings.NewReplacer("//localhost:", "//127.0.0.1:")
	return strings.EqualFold(plain.Replace(strings.TrimRight(a, "/")), plain.Replace(strings.TrimRight(b, "/")))
}

// Do makes a request below /cli/v1 with a JSON body, if any, and decodes the answer into result, if any.
func (c *Client) Do(ctx context.Context, method, path string, body, result any) error {
	return c.authorised(ctx, func(token string) error { return c.send(ctx, method, path, token, body, result) })
}

// DoOpen is Do with no token.
func (c *Client) DoOpen(ctx context.Context, method, path string, body, result any) error {
	return c.send(ctx, method, path, "", body, result)
}

func (c *Client) send(ctx context.Context, method, path, token string, body, result any) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute) // longer than the gateway waits for a URL to upload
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
	return c.exchange(request, token, result)
}

// exchange makes a request, and decodes its answer into result, if any.
func (c *Client) exchange(request *http.Request, token string, result any) error {
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := c.open(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if result == nil {
		return nil
	} else if err := json.NewDecoder(response.Body).Decode(result); err != nil {
		return fmt.Errorf("the answer from %s is not a Claw gateway's: %w", c.URL, err)
	}
	return nil
}

// httpClient follows no redirect, which would take the tokens along to another address.
func httpClient() *http.Client {
	return &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// open returns the response to a request that succeeds.
func (c *Client) open(request *http.Request) (*http.Response, error) {
	response, err := httpClient().Do(request)
	if err != nil {
		return nil, c.unreachable(err)
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, problemOf(response)
	}
	return response, nil
}

// Health asks the gateway whether it takes messages.
func (c *Client) Health(ctx context.Context) (body json.RawMessage, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL+"/health", nil)
	if err == nil {
		err = c.exchange(request, "", &body)
	}
	return body, err
}

// Status is the HTTP status with which the gateway refused a request, 401 for ErrNotAuthenticated, and 0 for any other error.
func Status(err error) int {
	if problem, ok := errors.AsType[*protocol.Problem](err); ok {
		return problem.Status
	} else if errors.Is(err, ErrNotAuthenticated) {
		return http.StatusUnauthorized
	}
	return 0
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
	if to, err := response.Location(); err == nil {
		problem.Message += fmt.Sprintf(" to %s://%s; if that is your gateway, set CLAW_API_URL to it", to.Scheme, to.Host)
	}
	return problem
}
