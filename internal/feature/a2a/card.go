package a2a

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	wire "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"claw/internal/p2p"
)

// onceURI on a card promises that a message which comes twice is run once, so that it is safe to send again.
const onceURI = "urn:claw:a2a:once"

const maxCard = 1 << 20

// A card is what Claw needs of another agent's card.
type card struct {
	Endpoint   string `json:"endpoint"`
	Tenant     string `json:"tenant,omitempty"`
	REST       bool   `json:"rest,omitempty"`
	Streaming  bool   `json:"streaming,omitempty"`
	Idempotent bool   `json:"once,omitempty"` // see onceURI
}

func (f *Feature) ownCard(origin string) *wire.AgentCard {
	modes := []string{"text/plain", "application/json", "*/*"}
	return &wire.AgentCard{
		Name: f.Config.Name, Description: f.Config.Description, Version: f.Version,
		SupportedInterfaces: []*wire.AgentInterface{wire.NewAgentInterface(origin+p2p.Path, wire.TransportProtocolJSONRPC)},
		Capabilities: wire.AgentCapabilities{Streaming: true, Extensions: []wire.AgentExtension{
			{URI: onceURI, Description: "A message that is sent again with the same messageId joins its task, and is not run again."},
		}},
		DefaultInputModes: modes, DefaultOutputModes: modes,
		SecuritySchemes:      wire.NamedSecuritySchemes{"bearer": wire.HTTPAuthSecurityScheme{Scheme: "Bearer"}},
		SecurityRequirements: wire.SecurityRequirementsOptions{{"bearer": {}}},
		Skills:               []wire.AgentSkill{{ID: "assist", Name: "General help", Description: f.Config.Description, Tags: []string{"assistant"}}},
	}
}

// fetchCard reads the card of the agent at an address: its own, or that of its card.
func (f *Feature) fetchCard(ctx context.Context, address, token string) (card, error) {
	at, err := url.Parse(address)
	if err != nil || !slices.Contains([]string{"http", "https"}, at.Scheme) || at.Host == "" || at.User != nil {
		return card{}, errors.New("an agent's URL starts with http:// or https://, and holds no password")
	}
	if !strings.HasSuffix(at.Path, ".json") {
		at = at.JoinPath(a2asrv.WellKnownAgentCardPath)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, at.String(), nil)
	if err != nil {
		return card{}, err
	}
	response, err := f.overHTTP(token).RoundTrip(request)
	if err != nil {
		return card{}, fmt.Errorf("no agent card at %s: %w", at, callError(at.Host, err))
	}
	defer response.Body.Close()
	return parseCard(at, io.LimitReader(response.Body, maxCard))
}

// parseCard picks the way to call the agent whose card was found at an address.
func parseCard(at *url.URL, body io.Reader) (card, error) {
	var offered struct {
		SupportedInterfaces []wire.AgentInterface
		Capabilities        wire.AgentCapabilities
	}
	if err := json.NewDecoder(body).Decode(&offered); err != nil {
		return card{}, fmt.Errorf("%s is not an agent card", at)
	}
	for _, binding := range []wire.TransportProtocol{wire.TransportProtocolJSONRPC, wire.TransportProtocolHTTPJSON} {
		for _, way := range offered.SupportedInterfaces {
			endpoint, err := at.Parse(way.URL)
			if err != nil || endpoint.Opaque != "" || way.ProtocolBinding != binding || !strings.HasPrefix(string(way.ProtocolVersion), "1.") {
				continue
			}
			endpoint.Scheme, endpoint.Host, endpoint.User = at.Scheme, at.Host, nil // a card cannot send tasks and token elsewhere
			return card{
				Endpoint: endpoint.String(), Tenant: way.Tenant, REST: binding == wire.TransportProtocolHTTPJSON,
				Streaming:  offered.Capabilities.Streaming,
				Idempotent: slices.ContainsFunc(offered.Capabilities.Extensions, func(e wire.AgentExtension) bool { return e.URI == onceURI }),
			}, nil
		}
	}
	return card{}, fmt.Errorf("the agent at %s does not offer A2A 1.0 over JSON-RPC or HTTP+JSON", at.Host)
}
