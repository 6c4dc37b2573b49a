// Package providers builds the chain of models from the configuration, or from
// what it finds on this computer.
package providers

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"claw/internal/config"
	"claw/internal/model"
	"claw/internal/model/anthropic"
	"claw/internal/model/gemini"
	"claw/internal/model/ollama"
	"claw/internal/model/openai"
	"claw/internal/model/responses"
	"claw/internal/model/wire"
)

// How long a server may be silent. A local one may first load the model, and then read a long prompt on a CPU.
const (
	hostedStall = 3 * time.Minute
	localStall  = 10 * time.Minute
)

// New returns the configured chain. It makes no request.
func New(cfg *config.Config) (*model.Chain, error) {
	client := wire.NewClient()
	if len(cfg.Providers) == 0 {
		return discover(client)
	}
	byName := map[string]*model.Provider{}
	for name, settings := range cfg.Providers {
		p, err := build(client, name, *settings)
		if err != nil {
			return nil, err
		}
		byName[name] = p
	}
	var order, others []*model.Provider
	for _, name := range cfg.Models.Chain {
		if p := byName[name]; p != nil {
			order = append(order, p)
			delete(byName, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		others = append(others, byName[name])
	}
	return model.NewChain(order, others...), nil
}

func build(client *http.Client, name string, settings config.Provider) (*model.Provider, error) {
	endpoint := &wire.Endpoint{Client: client, URL: settings.BaseURL, Model: settings.Model, Key: settings.APIKey}
	p := &model.Provider{Name: name, API: settings.API, ID: settings.Model}
	// Vendors print their addresses with and without the part that the API's own paths start with.
	base := func(otherwise, suffix string) {
		endpoint.URL = strings.TrimSuffix(cmp.Or(endpoint.URL, otherwise), suffix)
	}
	switch settings.API {
	case "openai":
		base(openAIURL, "/chat/completions")
		p.Model = openai.New(endpoint)
	case "openai-responses":
		base(openAIURL, "/responses")
		p.Model = responses.New(endpoint)
	case "anthropic":
		base("https://api.anthropic.com", "/v1")
		p.Model = anthropic.New(endpoint, strings.TrimSpace(settings.WorkspaceID))
	case "gemini":
		base("https://generativelanguage.googleapis.com", "/v1beta")
		p.Model = gemini.New(endpoint)
	case "ollama":
		base(ollamaURL(), "/v1")
		p.Model = ollama.New(endpoint)
	default:
		return nil, fmt.Errorf("providers.%s: there is no api %q", name, settings.API)
	}
	endpoint.Stall = hostedStall
	if settings.API == "ollama" || local(endpoint.URL) {
		endpoint.Stall = localStall
	}
	endpoint.Stall = cmp.Or(settings.StallTimeout.Duration, endpoint.Stall)
	p.Lookup = lookup(settings, p.Model)
	return p, nil
}

// local reports whether an address is on this computer or its network.
func local(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	if ip, err := netip.ParseAddr(u.Hostname()); err == nil {
		return ip.IsLoopback() || ip.IsPrivate()
	}
	return u.Scheme == "http" || !strings.Contains(u.Hostname(), ".")
}
