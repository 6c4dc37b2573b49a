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
	"time"

	"claw/internal/protocol"
	"claw/internal/text"
)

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
	return &Unreachable{c.URL, text.WithoutURL(err)}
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
