package providers

import (
	"context"
	"net/http"
	"os"
	"strings"

	"claw/internal/config"
	"claw/internal/model"
	"claw/internal/model/ollama"
	"claw/internal/model/wire"
)

const openAIURL = "https://api.openai.com/v1"

// A vendor sells models for a key alone.
type vendor struct {
	name, variable string
	keyPrefixes    []string
	config.Provider
}

// vendors are in the order of discovery.
func vendors() []vendor {
	return []vendor{
		{"claude", "ANTHROPIC_API_KEY", []string{"sk-ant-"}, config.Provider{API: "anthropic", Model: "claude-sonnet-5-6"}},
		{"openai", "OPENAI_API_KEY", []string{"sk-"}, config.Provider{API: "openai-responses", Model: "gpt-6.1-sol"}},
		{"gemini", "GEMINI_API_KEY", []string{"AQ.", "AIza"}, config.Provider{API: "gemini", Model: "gemini-3.8-flash"}},
		{"openrouter", "OPENROUTER_API_KEY", []string{"sk-or-"}, config.Provider{API: "openai", Model: "anthropic/claude-sonnet-5.5", BaseURL: "https://openrouter.ai/api/v1"}},
	}
}

// Guess returns the provider that an API key belongs to, going by how it starts.
func Guess(key string) (best config.Provider, found bool) {
	key = strings.Trim(key, " \t\r\n\"'")
	if len(key) < 20 || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return best, false
	}
	// DeepSeek's keys start as OpenAI's do, and must not be sent there.
	if rest, ok := strings.CutPrefix(key, "sk-"); ok && len(rest) == 32 {
		return best, false
	}
	longest := 0
	for _, v := range vendors() {
		for _, prefix := range v.keyPrefixes {
			if strings.HasPrefix(key, prefix) && len(prefix) > longest {
				best, longest = v.Provider, len(prefix)
				best.APIKey = key
			}
		}
	}
	return best, longest > 0
}

// discover makes the chain of a gateway that has no [providers].
func discover(client *http.Client) (*model.Chain, error) {
	for _, v := range vendors() {
		if v.APIKey = strings.TrimSpace(os.Getenv(v.variable)); v.APIKey != "" {
			v.WorkspaceID = os.Getenv("ANTHROPIC_WORKSPACE_ID") // no other API reads it
			p, err := build(client, v.name, v.Provider)
			if err != nil {
				return nil, err
			}
			return model.NewChain([]*model.Provider{p}), nil
		}
	}
	server := &wire.Endpoint{Client: client, URL: ollamaURL(), Stall: askTimeout}
	return model.Discover(func(ctx context.Context) *model.Provider {
		id := ollama.Choose(ctx, server)
		if id == "" {
			return nil
		}
		p, _ := build(client, "ollama", config.Provider{API: "ollama", Model: id, BaseURL: server.URL}) // the api is a known one
		return p
	}), nil
}

func ollamaURL() string { return ollama.Address(os.Getenv("OLLAMA_HOST")) }
