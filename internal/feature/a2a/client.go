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
	"slices"
	"strings"

	wire "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"claw/internal/companion"
	"claw/internal/p2p"
	"claw/internal/text"
)

const (
	maxError = 500 // bytes of a peer's reason that are kept
	maxCard  = 1 << 20
	// maxResponse bounds an answer, or all events of a stream together.
	maxResponse = 64 << 20
)

// A card is what Claw needs of an agent's card.
type card struct {
	Endpoint  string `json:"endpoint"`
	Tenant    string `json:"tenant,omitempty"`
	REST      bool   `json:"rest,omitempty"`
	Streaming bool   `json:"streaming,omitempty"`
	Once      bool   `json:"once,omitempty"` // see onceURI
}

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
		r.card = card{Endpoint: companion.Origin + p2p.Path, Streaming: true, Once: true}
		via = carrier{f.network, http.Header{p2p.PeerHeader: {p.ID}, p2p.AddrHeader: p.Addrs}}
	} else if p.URL == "" {
		return nil, fmt.Errorf("%s can call here, but its own address is not known: /a2a trust %[1]s URL [TOKEN]", p.Alias)
	}
	if !r.REST {
		r.Transport = a2aclient.NewJSONRPCTransport(r.Endpoint, &http.Client{Transport: via})
		return r, nil
	}
	endpoint, err := url.Parse(r.Endpoint)
	r.Transport = a2aclient.NewRESTTransport(endpoint, &http.Client{Transport: via})
	return r, err
}

// RoundTrip goes through the companion that runs now, which need not be the one at a task's start.
func (n *network) RoundTrip(r *http.Request) (*http.Response, error) {
	link, err := n.ready(r.Context())
	if err != nil {
		return nil, err
	}
	return link.RoundTrip(r)
}

func (f *Feature) overHTTP(token string) carrier {
	if token == "" {
		return carrier{next: f.web()}
	}
	return carrier{f.web(), http.Header{"Authorization": {"Bearer " + token}}}
}

// A carrier adds a peer's headers to each request, and bounds the response.
// It follows no redirect, so a token goes only where the owner said.
type carrier struct {
	next   http.RoundTripper
	header http.Header
}

// A rebuff is an HTTP status other than success.
type rebuff struct {
	status int
	reason string
}

func (r rebuff) Error() string { return r.reason }

func (c carrier) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	maps.Copy(r.Header, c.header)
	r.Header.Set(wire.SvcParamVersion, string(wire.Version))
	response, err := c.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 == 2 {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponse)
		return response, nil
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // the status says enough
	if response.StatusCode == http.StatusNotFound && bytes.Contains(body, []byte(wire.ErrorReason(wire.ErrTaskNotFound))) {
		return nil, wire.NewError(wire.ErrTaskNotFound, "") // as HTTP+JSON says it
	}
	var problem struct{ Message string }
	if json.Unmarshal(body, &problem) == nil && problem.Message != "" {
		body = []byte(problem.Message)
	}
	reason := text.Line(string(body), maxError)
	if _, ours := c.next.(*network); !ours {
		reason = strings.TrimSuffix("HTTP "+text.Line(response.Status, 40)+": "+reason, ": ")
	}
	return nil, rebuff{response.StatusCode, reason}
}

// final reports whether a peer has said no, so that trying again is of no use.
func final(err error) bool {
	if r, ok := errors.AsType[rebuff](err); ok {
		return r.status < http.StatusInternalServerError
	}
	return errors.As(err, new(*wire.Error)) || errors.As(err, new(*http.MaxBytesError))
}

// blame says what went wrong with a call, without the layers that it passed through.
func blame(alias string, err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return fmt.Errorf("%s sent more than %d MB", alias, maxResponse>>20)
	case final(err):
		return fmt.Errorf("%s refused: %s", alias, text.Line(err.Error(), maxError))
	}
	return fmt.Errorf("cannot reach %s: %s", alias, text.Line(err.Error(), maxError))
}

// meetOverHTTP reads the card of the agent at an address: its own, or that of its card.
func (f *Feature) meetOverHTTP(ctx context.Context, address, token string) (route, error) {
	at, err := url.Parse(address)
	if err != nil || at.Host == "" || at.User != nil || at.Scheme != "http" && at.Scheme != "https" {
		return route{}, errors.New("an agent's URL starts with http:// or https://, and holds no password")
	}
	if !strings.HasSuffix(at.Path, ".json") {
		at = at.JoinPath(a2asrv.WellKnownAgentCardPath)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, at.String(), nil)
	if err != nil {
		return route{}, err
	}
	response, err := f.overHTTP(token).RoundTrip(request)
	if err != nil {
		return route{}, blame(at.Host, err)
	}
	defer response.Body.Close()
	var offered struct {
		SupportedInterfaces []wire.AgentInterface
		Capabilities        wire.AgentCapabilities
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxCard)).Decode(&offered); err != nil {
		return route{}, fmt.Errorf("%s is not an agent card", at)
	}
	for _, binding := range []wire.TransportProtocol{wire.TransportProtocolJSONRPC, wire.TransportProtocolHTTPJSON} {
		for _, way := range offered.SupportedInterfaces {
			endpoint, err := at.Parse(way.URL)
			if err != nil || way.ProtocolBinding != binding || !strings.HasPrefix(string(way.ProtocolVersion), "1.") {
				continue
			}
			endpoint.Scheme, endpoint.Host, endpoint.User = at.Scheme, at.Host, nil // a card cannot send tasks and token elsewhere
			return route{URL: address, Token: token, Card: card{
				Endpoint: endpoint.String(), Tenant: way.Tenant, REST: binding == wire.TransportProtocolHTTPJSON, Streaming: offered.Capabilities.Streaming,
				Once: slices.ContainsFunc(offered.Capabilities.Extensions, func(e wire.AgentExtension) bool { return e.URI == onceURI }),
			}}, nil
		}
	}
	return route{}, fmt.Errorf("the agent at %s does not offer A2A 1.0 over JSON-RPC or HTTP+JSON", at.Host)
}
