package a2a

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	wire "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"

	"claw/internal/companion"
	"claw/internal/p2p"
	"claw/internal/text"
)

const (
	maxError = 500 // bytes of a peer's reason that are kept
	// maxResponse bounds an answer, or all events of a stream together.
	maxResponse = 64 << 20
)

// A remote is a peer, ready to be called.
type remote struct {
	a2aclient.Transport
	card
	alias string
}

func (f *Feature) remote(ctx context.Context, p peer) (*remote, error) {
	r := &remote{card: p.Card, alias: p.Alias}
	via := f.overHTTP(p.Token)
	if p.overP2P() {
		if _, err := f.network.ready(ctx); err != nil {
			return nil, err
		}
		r.card = card{Endpoint: companion.Origin + p2p.Path, Streaming: true, Idempotent: true}
		via = peerTransport{f.network, http.Header{p2p.PeerHeader: {p.ID}, p2p.AddrHeader: p.Addrs}}
	} else if p.URL == "" {
		return nil, errNoAddress(p)
	}
	if !r.REST {
		r.Transport = a2aclient.NewJSONRPCTransport(r.Endpoint, &http.Client{Transport: via})
		return r, nil
	}
	endpoint, err := url.Parse(r.Endpoint)
	r.Transport = a2aclient.NewRESTTransport(endpoint, &http.Client{Transport: via})
	return r, err
}

func errNoAddress(p peer) error {
	return fmt.Errorf("%s can call here, but its own address is not known: /a2a trust %[1]s URL [TOKEN]", p.Alias)
}

func (f *Feature) overHTTP(token string) peerTransport {
	if token == "" {
		return peerTransport{next: f.web()}
	}
	return peerTransport{f.web(), http.Header{"Authorization": {"Bearer " + token}}}
}

// A peerTransport adds a peer's headers to each request, and bounds the response.
// It follows no redirect, so a token goes only where the owner said.
type peerTransport struct {
	next   http.RoundTripper
	header http.Header
}

// A statusError is an HTTP status other than success.
type statusError struct {
	status int
	reason string
}

func (e statusError) Error() string { return e.reason }

func (t peerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	maps.Copy(r.Header, t.header)
	r.Header.Set(wire.SvcParamVersion, string(wire.Version))
	response, err := t.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, t.errorOf(response)
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxResponse)
	return response, nil
}

func (t peerTransport) errorOf(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // the status says enough
	if response.StatusCode == http.StatusNotFound && bytes.Contains(body, []byte(wire.ErrorReason(wire.ErrTaskNotFound))) {
		return wire.NewError(wire.ErrTaskNotFound, "") // as HTTP+JSON says it
	}
	var problem struct{ Message string }
	if json.Unmarshal(body, &problem) == nil && problem.Message != "" {
		body = []byte(problem.Message)
	}
	reason := text.Line(string(body), maxError)
	if _, overP2P := t.next.(*network); !overP2P { // claw-p2p and Claw give reasons that stand alone
		reason = strings.TrimSuffix("HTTP "+text.Line(response.Status, 40)+": "+reason, ": ")
	}
	return statusError{response.StatusCode, reason}
}

// isRefusal reports whether a peer has said no, so that trying again is of no use.
func isRefusal(err error) bool {
	if r, ok := errors.AsType[statusError](err); ok {
		return r.status < http.StatusInternalServerError
	}
	return errors.As(err, new(*wire.Error)) || errors.As(err, new(*http.MaxBytesError))
}

// callError says what went wrong with a call, without the layers that it passed through.
func callError(alias string, err error) error {
	err = text.WithoutURL(err)
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return fmt.Errorf("%s sent more than %d MB", alias, maxResponse>>20)
	case isRefusal(err):
		return fmt.Errorf("%s refused: %s", alias, text.Line(err.Error(), maxError))
	}
	return fmt.Errorf("cannot reach %s: %s", alias, text.Line(err.Error(), maxError))
}

// ping needs no trust, so it also takes the id of a peer that has only been seen.
func (f *Feature) ping(ctx context.Context, name string) (any, error) {
	p, err := findPeer(f.db.Read(ctx), name)
	if errors.As(err, new(unknownPeerError)) {
		if state, _ := f.nodeState(ctx); !state.Met[name].Seen.IsZero() {
			p, err = peer{ID: name, Alias: name}, nil
		}
	}
	if err != nil {
		return nil, err
	}
	answer, err := f.roundTrip(ctx, p)
	if ctx.Err() != nil {
		return nil, callError(p.Alias, context.Cause(ctx))
	}
	latency := answer.Latency.Round(time.Microsecond).String()
	return pingResult{"ping", p.Alias, pong{PeerID: p.ID, Success: true, Latency: latency, Relayed: answer.Relayed, Message: "pong"}}, err
}

// roundTrip times libp2p's ping, or the request for an HTTP agent's card.
func (f *Feature) roundTrip(ctx context.Context, p peer) (answer p2p.Pong, err error) {
	if !p.overP2P() {
		if p.URL == "" {
			return answer, errNoAddress(p)
		}
		began := time.Now()
		_, err := f.fetchCard(ctx, p.URL, p.Token)
		return p2p.Pong{Latency: time.Since(began)}, err
	}
	link, err := f.network.ready(ctx)
	if err != nil {
		return answer, err
	}
	if answer, err = p2p.Ping.Do(ctx, link, p2p.Peer{ID: p.ID, Addrs: p.Addrs}); err != nil {
		err = callError(p.Alias, err)
	}
	return answer, err
}
