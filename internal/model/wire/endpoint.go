package wire

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"claw/internal/model"
)

var errStalled = errors.New("stalled")

// An Endpoint is one model at one server.
type Endpoint struct {
	Client *http.Client
	URL    string // the base, with no last slash
	Model  string
	Key    string
	// KeyHeader is the header that carries Key; by default it is a bearer token.
	KeyHeader string
	Header    http.Header
	Stall     time.Duration // the longest silence
	// NotFound is the next step after a 404, if there is a better one than to check the configuration.
	NotFound string
}

// Call posts request as JSON, or gets path if request is nil, and decodes the answer.
func (e *Endpoint) Call(ctx context.Context, path string, request, answer any) error {
	if request == nil {
		return e.exchange(ctx, http.MethodGet, path, "", nil, decodeInto(answer))
	}
	return e.Post(ctx, path, "application/json", Body{JSON(request)}, answer)
}

// Post posts a body of any type, and decodes the answer.
func (e *Endpoint) Post(ctx context.Context, path, contentType string, body Body, answer any) error {
	return e.exchange(ctx, http.MethodPost, path, contentType, body, decodeInto(answer))
}

func decodeInto(answer any) func(io.Reader, *time.Timer) error {
	return func(r io.Reader, _ *time.Timer) error {
		data, err := io.ReadAll(io.LimitReader(r, maxEvent))
		if err != nil {
			return err
		}
		return json.Unmarshal(data, answer)
	}
}

// exchange makes one request. Its error is a *model.Error, unless ctx ended.
func (e *Endpoint) exchange(ctx context.Context, method, path, contentType string, body Body, read func(io.Reader, *time.Timer) error) error {
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(e.Stall, func() { cancel(errStalled) })
	defer stall.Stop()

	var reused atomic.Bool
	traced := httptrace.WithClientTrace(watched, &httptrace.ClientTrace{GotConn: func(c httptrace.GotConnInfo) { reused.Store(c.Reused) }})
	resp, err := e.send(traced, method, path, contentType, body)
	if err != nil && reused.Load() && watched.Err() == nil {
		// A kept connection had died, and net/http does not repeat a POST. The others are no fresher.
		e.Client.CloseIdleConnections()
		resp, err = e.send(watched, method, path, contentType, body)
	}
	if err == nil {
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return e.explain(refusal(resp))
		}
		if err = read(resp.Body, stall); err == nil {
			return nil
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if failure, ok := errors.AsType[*model.Error](err); ok {
		return e.explain(failure)
	}
	if errors.Is(context.Cause(watched), errStalled) {
		return &model.Error{Class: model.Timeout, Message: fmt.Sprintf("%s sent nothing for %s", e.host(), e.Stall), Hint: "if the model is just slow, raise stall_timeout"}
	}
	if resp == nil {
		return e.explain(e.unreachable(err))
	}
	return e.explain(&model.Error{Class: model.Overloaded, Message: "the answer broke off: " + err.Error()})
}

func (e *Endpoint) send(ctx context.Context, method, path, contentType string, body Body) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, e.URL+path, nil)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, e.Header)
	req.Header.Set("User-Agent", "claw")
	switch {
	case e.Key != "" && e.KeyHeader != "":
		req.Header.Set(e.KeyHeader, e.Key)
	case e.Key != "":
		req.Header.Set("Authorization", "Bearer "+e.Key)
	}
	if body != nil {
		req.Header.Set("Content-Type", contentType)
		req.ContentLength, req.Body = body.size(), body.open()
		req.GetBody = func() (io.ReadCloser, error) { return body.open(), nil }
	}
	return e.Client.Do(req)
}

func (e *Endpoint) unreachable(err error) *model.Error {
	op, ok := errors.AsType[*net.OpError](err)
	unconnected := ok && (op.Op == "dial" || op.Op == "proxyconnect")
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		err = inner // the outer ones repeat the address, with whatever secret it holds
	}
	return &model.Error{
		Class: model.Unreachable, Unbilled: unconnected || untrusted,
		Message: fmt.Sprintf("cannot reach %s: %v", e.host(), err), Hint: "check that it is running, and base_url",
	}
}

// host is the server's address without user, path or query.
func (e *Endpoint) host() string {
	u, err := url.Parse(e.URL)
	if err != nil {
		return "base_url"
	}
	return u.Scheme + "://" + u.Host
}
