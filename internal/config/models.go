package config

import "cmp"

// Models says which providers answer, and in what order.
type Models struct {
	Chain      []string `toml:"chain"`
	Embed      string   `toml:"embed"`
	Transcribe string   `toml:"transcribe"`
}

// A Provider is one model at one API.
type Provider struct {
	API             string   `toml:"api"`
	Model           string   `toml:"model"`
	BaseURL         string   `toml:"base_url"`
	APIKey          string   `toml:"api_key"`
	APIKeyEnv       string   `toml:"api_key_env"`
	WorkspaceID     string   `toml:"workspace_id"`
	ContextTokens   int      `toml:"context_tokens"`
	MaxOutputTokens int      `toml:"max_output_tokens"`
	Vision          *bool    `toml:"vision"`
	PriceIn         *float64 `toml:"price_in"`
	PriceOut        *float64 `toml:"price_out"`
	// StallTimeout is how long the server may be silent before the call counts as failed.
	StallTimeout Duration `toml:"stall_timeout"`
}

func (p *Provider) check() error {
	err := cmp.Or(oneOf("api", &p.API, "anthropic", "openai", "openai-responses", "gemini", "ollama"), webURL("base_url", &p.BaseURL))
	if err == nil && p.Model == "" {
		return badKey("model", "is missing: give the model's id at this API")
	}
	return err
}
