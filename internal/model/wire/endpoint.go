package wire

import (
	"bufio"
	"bytes"
	"cmp"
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

const (
	maxEvent    = 16 << 20 // bytes of one event, or of an answer that is no stream
	maxStream   = 64 << 20 // bytes of all events, which take some 300 for each token
	maxDuration = time.Hour
	// linger is how long the end of the body may trail the last event, for the connection to be kept.
	linger = 100 * time.Millisecond
)

// ErrDone is how a stream's handler reports the last event.
var ErrDone = errors.New("end of stream")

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

// Stream posts JSON, and passes each JSON event of the answer to handle, which
// must not keep it. It reads both server-sent events and NDJSON. A stream that
// ends before handle returns ErrDone has failed, unless complete says otherwise.
func (e *Endpoint) Stream(ctx context.Context, path string, body Body, handle func(event []byte) error, complete func() bool) error {
	return e.exchange(ctx, http.MethodPost, path, "application/json", body, func(r io.Reader, stall *time.Timer) error {
		deadline := time.Now().Add(max(maxDuration, e.Stall))
		limited := &io.LimitedReader{R: r, N: maxStream}
		lines := bufio.NewScanner(limited)
		lines.Buffer(make([]byte, 2048), maxEvent)
		for lines.Scan() {
			stall.Reset(min(e.Stall, time.Until(deadline)))
			event, isData := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
			if event = bytes.TrimSpace(event); len(event) == 0 || !isData && event[0] != '{' {
				continue
			}
			err := handle(event)
			if errors.Is(err, ErrDone) {
				stall.Reset(linger)
				_, _ = io.Copy(io.Discard, limited) // a failure costs only the connection
				return nil
			}
			if err != nil && limited.N > 0 {
				return cmp.Or(lines.Err(), err) // a cut line is not the server's bad JSON
			}
		}
		switch {
		case limited.N == 0 || errors.Is(lines.Err(), bufio.ErrTooLong):
			return TooLong()
		case complete != nil && complete():
			return nil
		}
		return cmp.Or(lines.Err(), io.ErrUnexpectedEOF)
	})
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
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	unsent := untrusted || ok && (op.Op == "dial" || op.Op == "proxyconnect")
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		err = inner // the outer ones repeat the address, with whatever secret it holds
	}
	return &model.Error{
		Class: model.Unreachable, Unbilled: unsent,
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

// TooLong is the error for an answer past the limits on its size.
func TooLong() error {
	return &model.Error{Class: model.BadRequest, Message: "the answer is too long to be read"}
}
